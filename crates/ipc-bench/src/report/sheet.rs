//! `results.csv`: a line for each row in each placement, with the figures unrounded.

use std::io;

use super::view::Entry;
use super::words::spreadsheet;
use crate::results::Results;

fn optional(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// The fields of a line, each with its heading.
fn fields(number: usize, run: &Results, entry: &Entry, main: bool) -> [(&'static str, String); 33] {
    let (row, config, f) = (entry.row, &entry.row.config, entry.figures);
    let pairs: Vec<_> = f.pair_per_second.iter().map(f64::to_string).collect();
    [
        ("run", number.to_string()),
        ("profile", optional(run.machine.profile.as_deref().map(spreadsheet))),
        ("transport", spreadsheet(&config.transport)),
        ("workload", config.workload.name().to_owned()),
        ("wait", spreadsheet(&config.wait)),
        ("touch", spreadsheet(&config.touch)),
        ("size", config.size.to_string()),
        ("async", config.asynchronous.to_string()),
        ("rate", optional(config.rate)),
        ("pairs", config.pairs.to_string()),
        ("external", config.external.to_string()),
        ("status", row.status.name().to_owned()),
        ("main", main.to_string()),
        ("unmatched", (main && row.unmatched).to_string()),
        ("placement", optional(f.placement)),
        ("floor_ns", optional(f.floor_ns)),
        ("rounds", optional(f.rounds)),
        ("iterations", optional(f.iterations)),
        ("time_ns", optional(f.time_ns)),
        ("time_low_ns", optional(f.time_low_ns)),
        ("time_high_ns", optional(f.time_high_ns)),
        ("per_second", optional(entry.per_second())),
        ("pair_per_second", spreadsheet(&pairs.join(" "))),
        ("samples", optional(f.samples)),
        ("p50_ns", optional(f.p50_ns)),
        ("p90_ns", optional(f.p90_ns)),
        ("p99_ns", optional(f.p99_ns)),
        ("p999_ns", optional(f.p999_ns)),
        ("max_ns", optional(f.max_ns)),
        ("cpu_ns", optional(f.cpu_ns)),
        ("context_switches", optional(f.context_switches)),
        ("syscalls", optional(f.syscalls)),
        ("reason", optional(row.reason.as_deref().map(spreadsheet))),
    ]
}

/// Empty if there are no rows.
pub(super) fn render(runs: &[Results]) -> io::Result<Vec<u8>> {
    let lines = runs.iter().zip(1..).flat_map(|(run, number)| {
        let entries = run.results.iter().flat_map(|row| Entry::all(row).enumerate());
        entries.map(move |(index, entry)| fields(number, run, &entry, index == 0))
    });
    let mut writer = csv::Writer::from_writer(Vec::new());
    for (index, line) in lines.enumerate() {
        if index == 0 {
            writer.write_record(line.iter().map(|(heading, _)| heading))?;
        }
        writer.write_record(line.iter().map(|(_, field)| field))?;
    }
    writer.into_inner().map_err(|error| error.into_error())
}
