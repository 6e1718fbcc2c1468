//! The report for a terminal: aligned plain text.

use super::table::{self, Table};
use super::{about, summary, view, words};
use crate::results::Results;

/// Where sentences wrap. A table with every column is about as wide.
const WIDTH: usize = 110;

const KEY: &str = "time: per round trip (stream: per message). ±: half its 95% confidence \
    interval. ratio: to the fastest. p50 to max: single round trips. CPU, ctxsw (context \
    switches), syscalls: per round trip, both processes together.";

pub(super) fn render(runs: &[Results]) -> String {
    let labels = about::labels(runs);
    let mut parts = Vec::new();
    for (run, label) in runs.iter().zip(&labels) {
        let prefix = if runs.len() > 1 { format!("== {label}: ") } else { String::new() };
        parts.push(paragraph(&(prefix + &about::headline(run))));
        let sections = view::sections(run);
        for section in &sections {
            for (wait, sizes) in &section.waits {
                if section.placement > 0 {
                    parts.extend(table::overview(section, wait.1, sizes).iter().map(aligned));
                    continue;
                }
                for (size, entries) in sizes {
                    parts.push(aligned(&table::detail(section, wait.1, *size, entries)));
                }
            }
        }
        if run.results.iter().any(|row| view::Entry::main(row).time().is_some()) {
            parts.push(paragraph(KEY));
        }
        // One line needs no summary.
        if run.results.len() > 1 {
            let findings = summary::findings(&sections).into_iter();
            parts.push(
                findings.map(|(topic, text)| paragraph(&format!("{topic}: {text}"))).collect(),
            );
        }
        parts.push(about::caveats(run).iter().map(|c| paragraph(&format!("Note: {c}"))).collect());
    }
    let together = table::side_by_side(runs, &labels);
    if !together.is_empty() {
        parts.push(paragraph("== Side by side"));
        parts.extend(together.iter().map(aligned));
        parts.extend(about::across_runs(runs).iter().map(|c| paragraph(&format!("Note: {c}"))));
    }
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

pub(crate) fn paragraph(text: &str) -> String {
    words::wrap(text, WIDTH - 2).join("\n  ") + "\n"
}

pub(crate) fn aligned(table: &Table) -> String {
    let heading = std::iter::once("transport").chain(table.columns.iter().map(String::as_str));
    let mut rows: Vec<Vec<String>> = vec![heading.map(words::plain).collect()];
    for line in &table.lines {
        // Without a space before each unit, the columns stand apart and all of them fit.
        let cells = line.cells.iter().map(|cell| cell.text.replace(' ', ""));
        rows.push(std::iter::once(words::plain(&line.transport)).chain(cells).collect());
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
