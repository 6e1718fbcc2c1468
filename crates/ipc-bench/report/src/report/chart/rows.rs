//! The charts with a row for each transport and time running to the right.

use super::axis::{Axis, tick_label};
use super::canvas::{Anchor, Canvas, FAINT, GRID, INK, MARGIN, MUTED, NAME_WIDTH};
use super::style::Style;
use crate::report::units;
use crate::report::view::{self, Entry, PERCENTILES};
use crate::results::Status;

const ROW: f64 = 22.0;
const LEFT: f64 = MARGIN + NAME_WIDTH;

/// The thickness and opacity of the band that ends at p90, p99, p99.9 and the maximum.
const BANDS: [(f64, f64); 4] = [(12.0, 0.75), (9.0, 0.5), (5.0, 0.4), (1.2, 0.7)];

/// Draws the grid and the names. Returns the axis and the height of each row.
fn frame(
    canvas: &mut Canvas,
    entries: &[&Entry],
    values: impl Iterator<Item = f64>,
    right: f64,
) -> (Axis, Vec<f64>) {
    let (top, axis) = (canvas.bottom, Axis::fitting(values, LEFT, right));
    let bottom = top + ROW * entries.len() as f64;
    for tick in axis.ticks(46.0) {
        let colour = if tick.labelled { GRID } else { FAINT };
        canvas.line(&[(tick.at, top), (tick.at, bottom + 3.0)], colour, 1.0);
        if tick.labelled {
            let label = tick_label(&units::time(tick.value));
            canvas.text((tick.at, bottom + 13.0), Anchor::Middle, MUTED, &label);
        }
    }
    let heights: Vec<_> = (0..entries.len()).map(|row| top + ROW * (row as f64 + 0.5)).collect();
    for (entry, &y) in entries.iter().zip(&heights) {
        canvas.name((LEFT - 8.0, y), Anchor::End, &entry.marked(entry.transport()));
    }
    canvas.bottom = bottom + 26.0;
    (axis, heights)
}

/// Each time as a point with its confidence interval. Bars would mislead on a logarithmic axis.
pub(super) fn ranking(canvas: &mut Canvas, all: &[Entry], floor: Option<f64>) {
    let entries: Vec<_> = all.iter().filter(|entry| entry.time().is_some()).collect();
    let fastest = view::ranked(all).next().map(|(_, time)| time);
    // A floor far below every time would only squeeze the points together.
    let floor = floor.filter(|floor| fastest.is_some_and(|fastest| fastest < 20.0 * floor));
    let edge = canvas.width - MARGIN;
    let time_column = if canvas.wide { edge - 62.0 } else { edge };
    let right = time_column - 60.0;
    if floor.is_some() {
        canvas.bottom += 8.0;
    }
    let top = canvas.bottom;
    let ends = entries.iter().filter_map(|entry| entry.interval()).flat_map(<[f64; 2]>::from);
    let ends = ends.filter_map(|end| units::plausible(Some(end)));
    let times = entries.iter().filter_map(|entry| entry.time()).chain(ends);
    let (axis, heights) = frame(canvas, &entries, times.chain(floor), right);
    if let Some(x) = floor.map(|floor| axis.at(floor)) {
        canvas.dashed(&[(x, top), (x, top + ROW * entries.len() as f64)], MUTED);
        canvas.text((x, top - 8.0), Anchor::Middle, MUTED, "bare cache line");
    }
    for (entry, y) in entries.into_iter().zip(heights) {
        let (Some(time), transport) = (entry.time(), entry.transport()) else { continue };
        let colour = Style::of(transport).colour;
        canvas.band(&[(LEFT, y), (axis.at(time), y)], &colour, 1.5, 0.4);
        if let Some((low, high)) = entry.interval() {
            canvas.band(&[(axis.at(low), y), (axis.at(high), y)], &colour, 14.0, 0.3);
        }
        let tip = format!("{transport}: {}", entry.outcome());
        canvas.marker((axis.at(time), y), transport, entry.is_ranked(), &tip);
        canvas.text((time_column, y), Anchor::End, INK, &units::time(time));
        if let Some(fastest) = fastest.filter(|_| canvas.wide && entry.is_ranked()) {
            canvas.text((edge, y), Anchor::End, MUTED, &units::ratio(time / fastest));
        }
    }
    canvas.footnote("Log axis; left is faster. Shaded: the 95% confidence interval.");
    for status in [Status::Failed, Status::Unsupported] {
        let absent = all.iter().filter(|entry| entry.row.status == status).map(Entry::transport);
        let absent = absent.collect::<Vec<_>>().join(", ");
        if !absent.is_empty() {
            canvas.footnote(&format!("Not shown, {}: {absent}.", status.name()));
        }
    }
}

/// From each median to the slowest round trip, in bands that grow thinner.
pub(super) fn tail(canvas: &mut Canvas, all: &[Entry]) {
    let median = |entry: &Entry| entry.time().and(entry.percentiles()[0]);
    let mut entries: Vec<_> = all.iter().filter(|entry| median(entry).is_some()).collect();
    entries.sort_by(|a, b| median(a).unwrap_or(0.0).total_cmp(&median(b).unwrap_or(0.0)));
    key(canvas);
    let edge = canvas.width - MARGIN;
    let right = edge - if canvas.wide { 130.0 } else { 8.0 };
    // The percentiles that are also written out, and where.
    let columns = if canvas.wide { vec![(0, edge - 62.0), (2, edge)] } else { Vec::new() };
    for &(index, x) in &columns {
        canvas.text((x, canvas.bottom - 10.0), Anchor::End, MUTED, PERCENTILES[index]);
    }
    let values = entries.iter().flat_map(|entry| entry.percentiles()).flatten();
    let (axis, heights) = frame(canvas, &entries, values, right);
    for (entry, y) in entries.into_iter().zip(heights) {
        let (transport, percentiles) = (entry.transport(), entry.percentiles());
        let Some(start) = median(entry).map(|median| axis.at(median)) else { continue };
        let mut from = start;
        for (value, (width, opacity)) in percentiles[1..].iter().zip(BANDS) {
            let Some(to) = value.map(|value| axis.at(value)) else { continue };
            canvas.band(&[(from, y), (to, y)], &Style::of(transport).colour, width, opacity);
            from = to;
        }
        let figures = PERCENTILES.iter().zip(percentiles);
        let figures =
            figures.filter_map(|(name, ns)| Some(format!(", {name} {}", units::time(ns?))));
        let tip = transport.to_owned() + &figures.collect::<String>();
        canvas.marker((start, y), transport, entry.is_ranked(), &tip);
        for &(index, x) in &columns {
            let text = percentiles[index].map_or(units::MISSING.to_owned(), units::time);
            canvas.text((x, y), Anchor::End, INK, &text);
        }
    }
    canvas.footnote("Single round trips on a log axis. A band with too few samples is left out.");
}

/// A specimen row, with each percentile named where it lies.
fn key(canvas: &mut Canvas) {
    let y = canvas.bottom + 16.0;
    let x = |index: usize| LEFT + 8.0 + 46.0 * index as f64;
    for (index, (width, opacity)) in BANDS.into_iter().enumerate() {
        canvas.band(&[(x(index), y), (x(index + 1), y)], MUTED, width, opacity);
    }
    for (index, name) in PERCENTILES.into_iter().enumerate() {
        canvas.text((x(index), y - 15.0), Anchor::Middle, MUTED, name);
    }
    canvas.bottom = y + 18.0;
}
