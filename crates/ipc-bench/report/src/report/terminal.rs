//! The report for a terminal: aligned plain text.

use super::sweep::{self, Sweep};
use super::table::{self, Table};
use super::view::{self, Section};
use super::{about, summary, words};
use crate::results::Results;

/// Where sentences wrap. A table with the usual columns is about as wide.
const WIDTH: usize = 110;
/// The lines that fit a screen.
const HEIGHT: usize = 45;

const KEY: &str = "time: per round trip (stream: per message; at a rate, one way). ±: half its 95% confidence \
    interval. ratio: to the fastest. p50 to max: single round trips. CPU, ctxsw (context \
    switches), syscalls: per round trip, all processes together.";

/// The words of the tables' titles that are not plain at sight.
const TITLE_KEY: &str = "An adaptive wait spins when a message is likely, and otherwise sleeps. How far \
    apart the cores are is the time for a bare cache line to go there and back.";

/// One line, for a page that only just fits a screen.
const SHORT_KEY: &str = "Adaptive: spins when a message is likely. Cores apart: a cache line's round \
    trip. --verbose has every figure.";

const WINDOW_KEY: &str = "With several in flight, time is per request, and p50 to max are of each \
    request's whole round trip, which includes its wait behind the others.";

const CLIENTS_KEY: &str = "trips/s and cores (busy) count all clients and their server. worst \
    client: the time of the slowest. worst p99: the highest p99 that a client had.";

/// How much the terminal is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// The main placement: every figure if that fits a screen, and otherwise only the times.
    OneScreen,
    /// Every figure of the main placement, and the times in the others.
    Everything,
}

/// The tables of one or several runs. Ends with a newline.
pub fn render(runs: &[Results], detail: Detail) -> String {
    let labels = about::labels(runs);
    let mut parts = Vec::new();
    for (run, label) in runs.iter().zip(&labels) {
        let prefix = match &run.run.label {
            _ if runs.len() == 1 => String::new(),
            // The headline starts with it.
            Some(own) if own == label => "== ".to_owned(),
            _ => format!("== {label}: "),
        };
        let headline = paragraph(&(prefix + &about::headline(run)));
        let mut sections = view::sections(run);
        sections.retain(|section| section.placement == 0 || detail == Detail::Everything);
        let page = |tables| joined([headline.clone(), tables, conclusion(run, &sections)]);
        let full = page(every_figure(&sections));
        let fits = detail == Detail::Everything || full.lines().count() <= HEIGHT;
        parts.push(if fits { full } else { page(times(&sections)) });
    }
    let together = table::side_by_side(runs, &labels);
    if !together.is_empty() {
        parts.push(paragraph("== Side by side"));
        parts.extend(together.iter().map(aligned));
        parts.push(notes(about::across_runs(runs)));
    }
    joined(parts)
}

/// A table for each size, and what the columns mean.
fn every_figure(sections: &[Section]) -> String {
    let mut tables = Vec::new();
    for section in sections {
        for (wait, sizes) in &section.waits {
            match section.placement {
                0 => tables.extend(
                    sizes.iter().map(|(&size, all)| table::detail(section, wait.1, size, all)),
                ),
                _ => tables.extend(table::overview(section, wait.1, sizes)),
            }
        }
    }
    tables.extend(sweep::sweeps(sections).iter().flat_map(table::of_sweep));
    let key = tables.iter().any(|table| table.columns.len() > 1).then(|| key(sections));
    joined(tables.iter().map(aligned).chain(key))
}

/// A table of transports by size, or by the setting that has several values. Where there is only
/// one size and no such setting, it has room for every wait mode, or for every figure of one.
fn times(sections: &[Section]) -> String {
    let sweeps = sweep::sweeps(sections);
    let (mut tables, mut needs_key) = (Vec::new(), false);
    for section in sections {
        let has_section =
            |sweep: &Sweep| sweep.steps.iter().any(|step| step.section.setup == section.setup);
        if let Some(table) = table::by_wait(section).filter(|_| !sweeps.iter().any(has_section)) {
            tables.push(table);
            continue;
        }
        for (wait, sizes) in &section.waits {
            let shows = |sweep: &Sweep, size: u64| {
                (sweep.wait, sweep.size) == (wait.1, size) && has_section(sweep)
            };
            match sizes.first_key_value() {
                _ if sizes.keys().all(|&size| sweeps.iter().any(|sweep| shows(sweep, size))) => {}
                Some((&size, entries)) if sizes.len() == 1 => {
                    tables.push(table::detail(section, wait.1, size, entries));
                    needs_key = true;
                }
                _ => tables.extend(table::overview(section, wait.1, sizes)),
            }
        }
    }
    tables.extend(sweeps.iter().flat_map(table::of_sweep));
    let key = if needs_key { key(sections) } else { paragraph(SHORT_KEY) };
    joined(tables.iter().map(aligned)) + &key
}

fn key(sections: &[Section]) -> String {
    let patterns = || sections.iter().map(|section| section.setup.pattern);
    let keys = [
        Some(TITLE_KEY),
        Some(KEY),
        patterns().any(|pattern| pattern.window > 1).then_some(WINDOW_KEY),
        patterns().any(|pattern| pattern.clients > 1).then_some(CLIENTS_KEY),
    ];
    keys.into_iter().flatten().map(paragraph).collect()
}

/// What limits the figures, and then the answer.
fn conclusion(run: &Results, sections: &[Section]) -> String {
    // One result needs no summary.
    let answers = if run.results.len() > 1 { summary::answers(sections) } else { Vec::new() };
    joined([notes(about::caveats(run))].into_iter().chain(answers.iter().map(aligned)))
}

fn notes(notes: Vec<String>) -> String {
    notes.iter().map(|note| paragraph(&format!("Note: {note}"))).collect()
}

/// With an empty line between those that are not empty.
fn joined(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}

pub(crate) fn paragraph(text: &str) -> String {
    words::wrap(text, WIDTH - 2).join("\n  ") + "\n"
}

pub(crate) fn aligned(table: &Table) -> String {
    let heading =
        std::iter::once(table.first_heading()).chain(table.columns.iter().map(String::as_str));
    let mut rows: Vec<Vec<String>> = vec![heading.map(words::plain).collect()];
    for line in &table.lines {
        // Without a space before each unit, the columns stand apart and all of them fit.
        let cells = line.cells.iter().map(|cell| match cell.text.starts_with(char::is_numeric) {
            true => words::plain(&cell.text).replace(' ', ""),
            false => words::plain(&cell.text),
        });
        rows.push(std::iter::once(words::plain(&line.name)).chain(cells).collect());
    }
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<usize> =
        (0..=table.columns.len()).map(|column| width(column).unwrap_or(0).min(WIDTH)).collect();

    let mut out = paragraph(&table.title);
    for row in rows.iter().filter(|_| !table.lines.is_empty()) {
        for (column, (cell, &width)) in row.iter().zip(&widths).enumerate() {
            out +=
                &if column == 0 { format!("{cell:width$}") } else { format!("  {cell:>width$}") };
        }
        out.push('\n');
    }
    out.extend(table.notes.iter().map(|note| paragraph(note)));
    out
}
