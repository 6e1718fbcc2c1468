//! The charts, as SVG. Each can be drawn wide, for a file or a desktop, and narrow, for a phone.

mod axis;
mod canvas;
mod cost;
mod legend;
mod lines;
mod rows;
mod style;

use std::collections::BTreeMap;

use super::sweep::{Knob, Sweep};
use super::view::{self, BEHIND, Entry, Section, Sizes, UNMATCHED};
use super::{units, words};
use crate::results::Workload;
use canvas::Canvas;
pub(super) use canvas::Layout;
use lines::{Column, Quantity, Range};
pub(super) use style::swatch;

#[derive(Debug)]
pub(super) struct Chart<'a> {
    /// The name of its file, which the document completes.
    pub name: String,
    pub title: String,
    /// The wait, the touch and the placement.
    conditions: String,
    /// The machine, so that a chart can be cited alone.
    source: String,
    plot: Plot<'a>,
}

#[derive(Debug)]
enum Plot<'a> {
    Ranking { entries: &'a [Entry<'a>], floor: Option<f64> },
    Tail(&'a [Entry<'a>]),
    Lines(Range<'a>, Quantity),
    Cost(Vec<cost::Panel<'a>>),
}

impl<'a> Chart<'a> {
    fn new(section: &Section, wait: Option<&str>, kind: &str, title: &str, plot: Plot<'a>) -> Self {
        let placement = match section.placement {
            0 => String::new(),
            index => format!("placement{}", index + 1),
        };
        let machine = &section.run.machine;
        let source = [&machine.cpu, &machine.os, &machine.kernel].into_iter().flatten();
        Self {
            name: words::slug(&format!("{kind} {} {placement}", section.setup.keywords(wait))),
            title: format!("{}: {title}", section.setup.name()),
            conditions: section.conditions(wait),
            source: source.fold("ipc-bench".to_owned(), |all, part| format!("{all} · {part}")),
            plot,
        }
    }

    /// The title with the conditions.
    pub fn caption(&self) -> String {
        format!("{} ({})", self.title, self.conditions)
    }

    pub fn svg(&self, layout: Layout) -> String {
        let mut canvas = Canvas::new(layout, &self.title, &self.conditions);
        let entries: Vec<&Entry> = match &self.plot {
            Plot::Ranking { entries, floor } => {
                rows::ranking(&mut canvas, entries, *floor);
                entries.iter().collect()
            }
            Plot::Tail(entries) => {
                rows::tail(&mut canvas, entries);
                entries.iter().collect()
            }
            Plot::Lines(range, quantity) => {
                lines::draw(&mut canvas, range, *quantity);
                range.entries().collect()
            }
            Plot::Cost(panels) => {
                cost::draw(&mut canvas, panels);
                panels.iter().flat_map(|panel| panel.entries).collect()
            }
        };
        if entries.iter().any(|entry| !entry.matched && entry.time().is_some()) {
            canvas.footnote(&format!(
                "{UNMATCHED} and hollow markers: measured at another distance between the cores."
            ));
        }
        if entries.iter().any(|entry| entry.fell_behind()) {
            canvas.footnote(&format!("{BEHIND} and hollow markers: could not hold the rate."));
        }
        canvas.footnote(&self.source);
        canvas.finish(&self.caption())
    }
}

/// Whether a chart's file could have this name.
pub(super) fn is_file_name(name: &str) -> bool {
    const KINDS: [&str; 6] = ["ranking", "time", "rate", "throughput", "tail", "cpu"];
    let Some(stem) = name.strip_suffix(".svg") else { return false };
    let kind = stem.split('-').find(|word| !word.starts_with("run"));
    stem.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        && kind
            .is_some_and(|kind| KINDS.contains(&kind) || Knob::ALL.map(Knob::kind).contains(&kind))
}

/// The charts that one wait mode has the figures for.
pub(super) fn of_wait<'a>(section: &Section, wait: &str, sizes: &'a Sizes<'a>) -> Vec<Chart<'a>> {
    let (unit, stream) = (section.setup.unit(), section.setup.workload.is_one_way());
    let has = |entries: &[Entry], figure: &dyn Fn(&Entry) -> Option<f64>| {
        entries.iter().any(|entry| entry.time().and(figure(entry)).is_some())
    };
    let mut timed = sizes.iter().filter(|(_, entries)| has(entries, &|entry| entry.time()));
    let Some((&smallest, entries)) = timed.next() else { return Vec::new() };
    let size = units::size(smallest);
    let chart = |kind: &str, title: &str, plot| Chart::new(section, Some(wait), kind, title, plot);

    // Messages that do not wait for each other's replies can follow faster than a round trip.
    let takes_turns = !stream && section.setup.pattern.window == 1;
    let floor = view::floor(section.run, section.placement).filter(|_| takes_turns);
    let ranking = Plot::Ranking { entries, floor };
    let mut charts = vec![chart("ranking", &format!("time per {unit} at {size}"), ranking)];
    if timed.next().is_some() {
        let mut lines = vec![("time", format!("time per {unit}"), Quantity::Time)];
        if !section.setup.scheduled() {
            lines.push(("rate", format!("{unit}s per second"), Quantity::Rate));
        }
        if section.setup.is_ranked_by_rate() {
            lines[0] = ("throughput", "bytes per second".to_owned(), Quantity::Bytes);
        }
        for (kind, what, quantity) in lines {
            if sizes.values().any(|entries| has(entries, &|entry| quantity.of(entry))) {
                let title = format!("{what} against size");
                charts.push(chart(kind, &title, Plot::Lines(Range::of_sizes(sizes), quantity)));
            }
        }
    }
    if has(entries, &|entry| entry.percentiles()[0]) {
        charts.push(chart("tail", &format!("tail latency at {size}"), Plot::Tail(entries)));
    }
    charts
}

/// Time, or a stream's rate, against the knob of `sweeps`, which differ only in their wait mode.
pub(super) fn of_sweeps<'a>(sweeps: &[&Sweep<'a>]) -> Chart<'a> {
    let Sweep { knob, common, size, .. } = sweeps[0];
    let mut columns = BTreeMap::new();
    for step in sweeps.iter().flat_map(|sweep| &sweep.steps) {
        let empty = Column { value: step.value, label: step.label.clone(), entries: Vec::new() };
        columns.entry(step.value).or_insert(empty).entries.extend(step.entries);
    }
    let note = if *knob == Knob::Receive { "the other axis is logarithmic" } else { "log axes" };
    let columns = columns.into_values().collect();
    let range = Range { name: knob.title().to_lowercase(), note, columns };
    let has_median = |entry: &Entry| entry.time().is_some() == Quantity::Median.of(entry).is_some();
    let (quantity, prefix) = match knob {
        Knob::Rate if range.entries().all(has_median) => (Quantity::Median, "median "),
        _ if common.setup.is_ranked_by_rate() => (Quantity::Rate, ""),
        _ => (Quantity::Time, ""),
    };
    let kind = format!("{} {}", knob.kind(), units::size(*size).replace([' ', ','], ""));
    let waits = Vec::from_iter(sweeps.iter().map(|sweep| sweep.wait)).join(" / ");
    let title = format!("{prefix}{}", sweeps[0].title(false));
    Chart::new(common, Some(&waits), &kind, &title, Plot::Lines(range, quantity))
}

/// Time against CPU cost at the smallest size, with the wait modes side by side.
pub(super) fn of_section<'a>(section: &'a Section<'a>) -> Option<Chart<'a>> {
    let smallest = section.smallest_size()?;
    let panels = section.waits.iter().filter_map(|(wait, sizes)| {
        let entries = sizes.get(&smallest)?;
        let costed = entries.iter().any(|entry| entry.cores_busy().is_some());
        costed.then_some(cost::Panel { wait: wait.1, entries })
    });
    let panels: Vec<_> = panels.take(cost::MAX_PANELS).collect();
    if panels.is_empty() || section.setup.workload == Workload::Stream && !section.setup.scheduled()
    {
        return None;
    }
    let waits = panels.iter().map(|panel| panel.wait).collect::<Vec<_>>().join(" / ");
    let title = format!("latency against CPU cost at {}", units::size(smallest));
    let chart = Chart::new(section, None, "cpu", &title, Plot::Cost(panels));
    Some(Chart { conditions: section.conditions(Some(&waits)), ..chart })
}
