//! `results.csv`: a line for each row in each placement, with the figures unrounded.

use std::io;

use super::view::Entry;
use super::words::spreadsheet;
use crate::results::Results;

fn optional(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn list(values: &[f64]) -> String {
    values.iter().map(f64::to_string).collect::<Vec<_>>().join(" ")
}

struct Line<'a> {
    number: usize,
    run: &'a Results,
    entry: Entry<'a>,
    /// These are the figures in the row itself.
    main: bool,
}

type Field = fn(&Line) -> String;

const COLUMNS: &[(&str, Field)] = &[
    ("run", |l| l.number.to_string()),
    ("profile", |l| optional(l.run.machine.profile.as_deref().map(spreadsheet))),
    ("transport", |l| spreadsheet(&l.entry.row.config.transport)),
    ("workload", |l| l.entry.row.config.workload.name().to_owned()),
    ("wait", |l| spreadsheet(&l.entry.row.config.wait)),
    ("touch", |l| spreadsheet(&l.entry.row.config.touch)),
    ("size", |l| l.entry.row.config.size.to_string()),
    ("async", |l| l.entry.row.config.asynchronous.to_string()),
    ("rate", |l| optional(l.entry.row.config.rate)),
    ("pairs", |l| l.entry.row.config.pairs.to_string()),
    ("external", |l| l.entry.row.config.external.to_string()),
    ("status", |l| l.entry.row.status.name().to_owned()),
    ("main", |l| l.main.to_string()),
    ("unmatched", |l| (l.main && l.entry.row.unmatched).to_string()),
    ("placement", |l| optional(l.entry.figures.placement)),
    ("floor_ns", |l| optional(l.entry.figures.floor_ns)),
    ("rounds", |l| optional(l.entry.figures.rounds)),
    ("iterations", |l| optional(l.entry.figures.iterations)),
    ("time_ns", |l| optional(l.entry.figures.time_ns)),
    ("time_low_ns", |l| optional(l.entry.figures.time_low_ns)),
    ("time_high_ns", |l| optional(l.entry.figures.time_high_ns)),
    ("per_second", |l| optional(l.entry.per_second())),
    ("pair_per_second", |l| spreadsheet(&list(&l.entry.figures.pair_per_second))),
    ("samples", |l| optional(l.entry.figures.samples)),
    ("p50_ns", |l| optional(l.entry.figures.p50_ns)),
    ("p90_ns", |l| optional(l.entry.figures.p90_ns)),
    ("p99_ns", |l| optional(l.entry.figures.p99_ns)),
    ("p999_ns", |l| optional(l.entry.figures.p999_ns)),
    ("max_ns", |l| optional(l.entry.figures.max_ns)),
    ("cpu_ns", |l| optional(l.entry.figures.cpu_ns)),
    ("context_switches", |l| optional(l.entry.figures.context_switches)),
    ("syscalls", |l| optional(l.entry.figures.syscalls)),
    ("reason", |l| optional(l.entry.row.reason.as_deref().map(spreadsheet))),
    // New columns go last, for scripts that count them.
    ("reply_size", |l| l.entry.row.config.reply_size().to_string()),
    ("window", |l| l.entry.row.config.pattern.window.to_string()),
    ("think_ns", |l| l.entry.row.config.pattern.think_ns.to_string()),
    ("vary", |l| l.entry.row.config.pattern.vary.to_string()),
    ("split", |l| l.entry.row.config.pattern.split.to_string()),
    ("receive", |l| l.entry.row.config.pattern.receive.name().to_owned()),
    ("batch", |l| l.entry.row.config.pattern.batch.to_string()),
    ("clients", |l| l.entry.row.config.pattern.clients.to_string()),
    ("client_per_second", |l| spreadsheet(&list(&l.entry.figures.client_per_second))),
    ("worst_client_ns", |l| optional(l.entry.figures.worst_client_ns)),
    ("worst_client_p99_ns", |l| optional(l.entry.figures.worst_client_p99_ns)),
    ("connections", |l| optional(l.entry.figures.connections)),
    ("p99_low_ns", |l| optional(l.entry.figures.p99_low_ns)),
    ("p99_high_ns", |l| optional(l.entry.figures.p99_high_ns)),
    ("cpu_low_ns", |l| optional(l.entry.figures.cpu_low_ns)),
    ("cpu_high_ns", |l| optional(l.entry.figures.cpu_high_ns)),
    ("missed_rate", |l| optional(l.entry.row.config.rate.map(|_| l.entry.fell_behind()))),
    ("label", |l| optional(l.run.run.label.as_deref().map(spreadsheet))),
    ("publisher_cpu_ns", |l| optional(l.entry.figures.publisher_cpu_ns)),
    ("idle_clients", |l| optional(l.entry.row.config.pattern.idle_clients)),
    ("multi_thread", |l| l.entry.row.config.pattern.multi_thread.to_string()),
    ("timer", |l| l.entry.row.config.pattern.timer.to_string()),
    ("timer_late_ns", |l| optional(l.entry.figures.timer_late_ns)),
    ("shared_new_bytes", |l| optional(l.entry.figures.shared_new_bytes)),
    ("shared_used_bytes", |l| optional(l.entry.figures.shared_used_bytes)),
    ("shared_rested_bytes", |l| optional(l.entry.figures.shared_rested_bytes)),
    ("arrivals", |l| l.entry.row.config.arrivals.name().to_owned()),
    ("publishers", |l| optional(l.entry.row.config.pattern.publishers)),
];

pub(super) fn render(runs: &[Results]) -> io::Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(COLUMNS.iter().map(|(heading, _)| heading))?;
    for (run, number) in runs.iter().zip(1..) {
        for (index, entry) in run.results.iter().flat_map(|row| Entry::all(row).enumerate()) {
            let line = Line { number, run, entry, main: index == 0 };
            writer.write_record(COLUMNS.iter().map(|(_, field)| field(&line)))?;
        }
    }
    writer.into_inner().map_err(|error| error.into_error())
}
