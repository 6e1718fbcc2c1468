//! Latency against the cores that are kept busy, with a panel for each wait mode.

use std::collections::BTreeMap;

use super::axis::{Axis, tick_label};
use super::canvas::{Anchor, Canvas, FAINT, GRID, INK, MARGIN, MUTED};
use super::legend::Legend;
use super::lines::value_grid;
use crate::report::units;
use crate::report::view::Entry;

/// There are three wait modes, and no room for more.
pub(super) const MAX_PANELS: usize = 3;

#[derive(Debug)]
pub(super) struct Panel<'a> {
    pub wait: &'a str,
    pub entries: &'a [Entry<'a>],
}

struct Point<'a> {
    panel: usize,
    cores: f64,
    time: f64,
    entry: &'a Entry<'a>,
}

pub(super) fn draw(canvas: &mut Canvas, panels: &[Panel]) {
    let mut series: BTreeMap<&str, Vec<Point>> = BTreeMap::new();
    for (panel, Panel { entries, .. }) in panels.iter().enumerate() {
        for entry in *entries {
            let Some((cores, time)) = entry.cores_busy().zip(entry.time()) else { continue };
            series.entry(entry.transport()).or_default().push(Point { panel, cores, time, entry });
        }
    }
    let points = || series.values().flatten();
    let (left, right) = (MARGIN + 46.0, Legend::plot_edge(canvas));
    let top = canvas.bottom + 14.0;
    let bottom = top + (120.0 + 20.0 * series.len() as f64).min(440.0);
    let y = Axis::fitting(points().map(|point| point.time), bottom, top);
    value_grid(canvas, &y, (left, right), &|ns| tick_label(&units::time(ns)));

    // A transport with threads of its own can pass two cores.
    let most = points().map(|point| (point.cores - 0.2).ceil()).fold(2.0, f64::max);
    let (pitch, gap) =
        ((right - left) / panels.len() as f64, if canvas.wide { 22.0 } else { 10.0 });
    let x = |panel: usize, cores: f64| {
        left + pitch * panel as f64 + gap / 2.0 + cores / (most + 0.2) * (pitch - 1.5 * gap)
    };
    for (index, panel) in panels.iter().enumerate() {
        if index > 0 {
            let between = x(index, 0.0) - gap / 2.0;
            canvas.line(&[(between, top - 1.0), (between, bottom + 1.0)], "#fff", gap);
        }
        let wait = crate::report::phrases::waiting(panel.wait);
        canvas.text((x(index, most / 2.0), top - 12.0), Anchor::Middle, INK, &wait);
        for quarter in 0..=4 {
            let cores = most * f64::from(quarter) / 4.0;
            let (x, labelled) = (x(index, cores), quarter % 2 == 0);
            canvas.line(&[(x, top), (x, bottom)], if labelled { GRID } else { FAINT }, 1.0);
            if labelled {
                canvas.text((x, bottom + 14.0), Anchor::Middle, MUTED, &cores.to_string());
            }
        }
    }
    let title = "cores kept busy (CPU time ÷ elapsed time)";
    canvas.text(((left + right) / 2.0, bottom + 33.0), Anchor::Middle, MUTED, title);

    let mut series: Vec<_> = series.into_iter().collect();
    let height = |points: &[Point]| points.first().map_or(bottom, |point| y.at(point.time));
    series.sort_by(|a, b| height(&a.1).total_cmp(&height(&b.1)));
    // Names are listed in the order of the first panel, and do not point at anything.
    let legend = Legend::new(canvas, &vec![top; series.len()], (top, bottom), bottom + 44.0);
    for (index, (transport, points)) in series.iter().enumerate() {
        canvas.series(|canvas| {
            for &Point { panel, cores, time, entry } in points {
                let cpu = units::time(entry.figures.cpu_ns.unwrap_or(0.0));
                let tip = format!("{transport}: {} for {cpu} of CPU time", entry.outcome());
                canvas.marker((x(panel, cores), y.at(time)), transport, entry.is_ranked(), &tip);
            }
            legend.entry(canvas, index, transport, transport);
        });
    }
    canvas.footnote("Time per round trip on a log axis. Lower is faster; left is cheaper.");
}
