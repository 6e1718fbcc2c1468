//! A figure against the message size or a part of the pattern, both on logarithmic axes.

use std::collections::{BTreeMap, BTreeSet};

use super::axis::{Axis, tick_label};
use super::canvas::{Anchor, Canvas, FAINT, GRID, MARGIN, MUTED};
use super::legend::Legend;
use super::style::Style;
use crate::report::units;
use crate::report::view::{Entry, Sizes};

const GIGABYTE: f64 = (1u64 << 30) as f64;

/// The most doublings drawn between two neighbouring sizes. A longer stretch is shortened and
/// marked, or the step from a 4-byte ping to 1 KB would take half the chart.
const LONGEST_STEP: f64 = 2.5;

#[derive(Clone, Copy, Debug)]
pub(super) enum Quantity {
    Time,
    /// Of single messages.
    Median,
    Rate,
    /// In gigabytes, so that the round figures on the axis are round in the unit of the tables.
    Bytes,
}

impl Quantity {
    pub fn of(self, entry: &Entry) -> Option<f64> {
        match self {
            Self::Time => entry.time(),
            Self::Median => entry.time().and(entry.percentiles()[0]),
            Self::Rate => entry.per_second(),
            Self::Bytes => entry.bytes_per_second().map(|bytes| bytes / GIGABYTE),
        }
    }

    fn figure(self, value: f64) -> String {
        match self {
            Self::Time | Self::Median => units::time(value),
            Self::Rate => units::short(value),
            Self::Bytes => units::bandwidth(value * GIGABYTE),
        }
    }

    fn tick(self, value: f64) -> String {
        match self {
            Self::Bytes => tick_label(&format!("{value:.9} GB/s")),
            _ => tick_label(&self.figure(value)),
        }
    }
}

/// The horizontal axis, with what was measured along it.
#[derive(Debug)]
pub(super) struct Range<'a> {
    pub name: String,
    /// What to say of the axes' scales.
    pub note: &'static str,
    /// By rising value.
    pub columns: Vec<Column<'a>>,
}

#[derive(Debug)]
pub(super) struct Column<'a> {
    pub value: u64,
    pub label: String,
    pub entries: Vec<&'a Entry<'a>>,
}

impl<'a> Range<'a> {
    pub fn entries(&self) -> impl Iterator<Item = &'a Entry<'a>> {
        self.columns.iter().flat_map(|column| column.entries.iter().copied())
    }

    pub fn of_sizes(sizes: &'a Sizes<'a>) -> Self {
        let columns = sizes.iter().map(|(&value, entries)| Column {
            value,
            label: units::size(value),
            entries: entries.iter().collect(),
        });
        Self { name: "message size".to_owned(), note: "log axes", columns: columns.collect() }
    }
}

/// A point of a series: the index of its column, its value, and where it came from.
type Point<'a> = (usize, f64, &'a Entry<'a>);

pub(super) fn draw(canvas: &mut Canvas, range: &Range, quantity: Quantity) {
    let columns = &range.columns;
    let waits = BTreeSet::from_iter(range.entries().map(|entry| &entry.row.config.wait));
    let mut series: BTreeMap<(&str, &str), Vec<Point>> = BTreeMap::new();
    for (column, Column { entries, .. }) in columns.iter().enumerate() {
        for &entry in entries {
            let Some(value) = quantity.of(entry) else { continue };
            let key = (entry.transport(), &*entry.row.config.wait);
            series.entry(key).or_default().push((column, value, entry));
        }
    }
    let left = MARGIN + if matches!(quantity, Quantity::Bytes) { 64.0 } else { 46.0 };
    let (top, right) = (canvas.bottom, Legend::plot_edge(canvas));
    let bottom = top + if canvas.wide { 420.0 } else { 360.0 };
    let y = Axis::fitting(series.values().flatten().map(|point| point.1), bottom, top);
    value_grid(canvas, &y, (left, right), &|value| quantity.tick(value));
    let x = range_axis(canvas, range, (left + 10.0, right - 6.0), (top, bottom));

    let place = |point: &Point| (x[point.0], y.at(point.1));
    let mut series: Vec<_> = series.into_iter().collect();
    let end = |points: &[Point]| points.last().map_or((right, bottom), place);
    // A series that stops early has no line to its name, which goes below the others.
    let complete = |points: &[Point]| points.last().is_some_and(|last| last.0 + 1 == columns.len());
    let ends = series.iter().filter(|(_, points)| complete(points)).map(|(_, p)| end(p).1);
    let below = ends.fold(top, f64::max) + 1.0;
    let height = |points: &[Point]| if complete(points) { end(points).1 } else { below };
    series.sort_by(|a, b| height(&a.1).total_cmp(&height(&b.1)));
    let wanted: Vec<_> = series.iter().map(|(_, points)| height(points)).collect();
    let legend = Legend::new(canvas, &wanted, (top, bottom), bottom + 44.0);

    for (index, &((transport, wait), ref points)) in series.iter().enumerate() {
        // Among several wait modes, the default one goes without saying.
        let is_marked = waits.len() > 1 && wait != "adaptive";
        let name = if is_marked { format!("{transport} ({wait})") } else { transport.to_owned() };
        canvas.series(|canvas| {
            let colour = Style::of(transport).colour;
            let ranked: Vec<_> = points.iter().filter(|point| point.2.is_ranked()).collect();
            for pair in ranked.windows(2) {
                let ends = [place(pair[0]), place(pair[1])];
                match pair[1].0 - pair[0].0 {
                    1 if is_marked => canvas.band(&ends, &colour, 4.0, 0.3),
                    1 => canvas.line(&ends, &colour, 1.5),
                    _ => canvas.dashed(&ends, &colour),
                }
            }
            if canvas.wide && complete(points) {
                let (name_x, name_y) = legend.places[index];
                let leader = [(legend.edge + 3.0, end(points).1), (name_x - 8.0, name_y)];
                canvas.band(&leader, &colour, 1.0, 0.45);
            }
            for point @ (column, value, entry) in points {
                let (label, figure) = (&columns[*column].label, quantity.figure(*value));
                let tip = entry.marked(&format!("{name}, {label}: {figure}"));
                canvas.marker(place(point), transport, entry.is_ranked(), &tip);
            }
            legend.entry(canvas, index, transport, &name);
        });
    }
}

/// Level lines, labelled on the left.
pub(super) fn value_grid(
    canvas: &mut Canvas,
    axis: &Axis,
    (left, right): (f64, f64),
    label: &dyn Fn(f64) -> String,
) {
    for tick in axis.ticks(30.0) {
        let colour = if tick.labelled { GRID } else { FAINT };
        canvas.line(&[(left, tick.at), (right, tick.at)], colour, 1.0);
        if tick.labelled {
            canvas.text((left - 6.0, tick.at), Anchor::End, MUTED, &label(tick.value));
        }
    }
}

/// Draws the horizontal axis, and returns where each column lies.
fn range_axis(
    canvas: &mut Canvas,
    Range { name, note, columns }: &Range,
    (left, right): (f64, f64),
    (top, bottom): (f64, f64),
) -> Vec<f64> {
    // Zero sits one doubling below the next value.
    let step = |pair: &[Column]| match pair[0].value {
        0 => 1.0,
        from => (pair[1].value as f64 / from as f64).log2(),
    };
    let mut steps: Vec<_> = columns.windows(2).map(step).collect();
    // Only a first step that dwarfs all the others is shortened.
    let longest = steps.iter().skip(1).fold(0.0_f64, |longest, step| longest.max(*step));
    let broken = steps.len() > 3 && longest <= LONGEST_STEP && steps[0] > 2.0 * LONGEST_STEP;
    if broken {
        steps[0] = LONGEST_STEP;
    }
    let scale = (right - left) / steps.iter().sum::<f64>().max(1e-9);
    let mut places = vec![left];
    steps.iter().for_each(|step| places.push(places[places.len() - 1] + step * scale));

    // From the right, so that the largest value always has its label.
    let mut free = f64::INFINITY;
    for (Column { label, .. }, &x) in columns.iter().zip(&places).rev() {
        let half = label.chars().count() as f64 * 3.3 + 2.0;
        let labelled = x + half <= free;
        canvas.line(&[(x, top), (x, bottom + if labelled { 4.0 } else { 0.0 })], FAINT, 1.0);
        if labelled {
            canvas.text((x, bottom + 14.0), Anchor::Middle, MUTED, label);
            free = x - half;
        }
    }
    if broken {
        for x in [-2.0, 2.0].map(|offset| (places[0] + places[1]) / 2.0 + offset) {
            canvas.line(&[(x - 2.5, bottom + 5.0), (x + 2.5, bottom - 5.0)], MUTED, 1.2);
        }
    }
    let shortened = if broken { "; the first step is shortened" } else { "" };
    let title = format!("{name} ({note}{shortened})");
    canvas.text(((left + right) / 2.0, bottom + 33.0), Anchor::Middle, MUTED, &title);
    places
}
