//! The tables, as cells of text. The terminal, HTML and Markdown all show these.

use std::collections::BTreeMap;

use super::units::{self, MISSING, countable, plausible};
use super::view::{self, Entry, Mode, PERCENTILES, Section, Setup, Sizes, UNMATCHED};
use crate::results::{Results, Status, Workload};

/// The most sizes side by side: more would not fit a terminal.
const SIZES_ACROSS: usize = 7;

#[derive(Debug, Default)]
pub(crate) struct Table {
    pub title: String,
    /// The headings after the first, which is `transport`.
    pub columns: Vec<String>,
    pub lines: Vec<Line>,
    pub notes: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct Line {
    pub transport: String,
    /// One for each column.
    pub cells: Vec<Cell>,
}

#[derive(Debug)]
pub(crate) struct Cell {
    pub text: String,
    /// The fastest of its column.
    pub best: bool,
}

impl From<Option<String>> for Cell {
    fn from(text: Option<String>) -> Self {
        Self { text: text.unwrap_or_else(|| MISSING.to_owned()), best: false }
    }
}

impl Table {
    /// Adds a column, unless it would be empty.
    fn column(&mut self, name: &str, entries: &[Entry], text: impl Fn(&Entry) -> Option<String>) {
        let texts: Vec<_> = entries.iter().map(|entry| entry.time().and(text(entry))).collect();
        if texts.iter().any(Option::is_some) {
            self.columns.push(name.to_owned());
            self.lines.iter_mut().zip(texts).for_each(|(line, text)| line.cells.push(text.into()));
        }
    }
}

/// Every figure of one size.
pub(crate) fn detail(section: &Section, wait: &str, size: u64, all: &[Entry]) -> Table {
    let shown = all.iter().filter(|entry| entry.row.status != Status::Unsupported);
    let entries: &[Entry] = &shown.copied().collect::<Vec<_>>();
    let fastest = view::ranked(all).next().map(|(_, time)| time);
    let line = |entry: &Entry| Line {
        transport: entry.transport().to_owned(),
        cells: vec![Some(entry.outcome()).into()],
    };
    let (name, conditions) = (section.setup.name(), section.conditions(Some(wait)));
    let mut table = Table {
        title: format!("{name}, {}: {conditions}", units::size(size)),
        columns: vec!["time".to_owned()],
        lines: entries.iter().map(line).collect(),
        notes: all.iter().filter_map(remark).collect(),
    };
    let stream = section.setup.workload == Workload::Stream;

    table.column("±", entries, |e| e.spread().map(units::percent));
    let rate = if stream { "messages/s" } else { "trips/s" };
    table.column(rate, entries, |e| e.per_second().map(units::number));
    if stream {
        table.column("bytes/s", entries, |e| e.bytes_per_second().map(units::bandwidth));
    }
    table.column("per pair", entries, |e| {
        let rates = || e.figures.pair_per_second.iter().filter_map(|&rate| plausible(Some(rate)));
        let (low, high) = (rates().reduce(f64::min)?, rates().reduce(f64::max)?);
        Some(format!("{}–{}", units::short(low), units::short(high)))
    });
    table.column("ratio", entries, |e| {
        Some(units::ratio(e.time().filter(|_| e.matched)? / fastest?))
    });
    for (index, name) in PERCENTILES.into_iter().enumerate() {
        table.column(name, entries, |e| e.percentiles()[index].map(units::time));
    }
    table.column("CPU", entries, |e| countable(e.figures.cpu_ns).map(units::time));
    table.column("ctxsw", entries, |e| countable(e.figures.context_switches).map(units::events));
    table.column("syscalls", entries, |e| countable(e.figures.syscalls).map(units::events));
    table
}

/// Why an entry has no time, or a marked one.
fn remark(entry: &Entry) -> Option<String> {
    let (name, row) = (entry.transport(), entry.row);
    let reason = row.reason.as_deref().unwrap_or("no reason was recorded");
    match row.status {
        Status::Failed => Some(format!("{name} failed: {reason}")),
        Status::Unsupported => Some(format!("{name} is unsupported: {reason}")),
        Status::Ok if entry.time().is_none() => Some(format!("{name} has no plausible time.")),
        Status::Ok if entry.matched => None,
        Status::Ok => {
            let floor = plausible(entry.figures.floor_ns).map_or("unknown".to_owned(), units::time);
            let why = "had no round in this placement and is not ranked";
            Some(format!("{UNMATCHED} {name} {why}: its floor was {floor}."))
        }
    }
}

/// The time of each transport at each size, or a stream's rate, in as many tables as the sizes need.
pub(crate) fn overview(section: &Section, wait: &str, sizes: &Sizes) -> Vec<Table> {
    let (setup, conditions) = (section.setup, section.conditions(Some(wait)));
    let stream = setup.workload == Workload::Stream;
    let figure = if stream { "messages per second" } else { "time per round trip" };
    let sizes: Vec<_> = sizes.iter().collect();
    let across = sizes.len().div_ceil(sizes.len().div_ceil(SIZES_ACROSS));
    let table = |sizes: &[(&u64, &Vec<Entry>)]| {
        let mut grid = Grid::new(sizes.len());
        for (column, (_, entries)) in sizes.iter().enumerate() {
            let fastest = view::ranked(entries).next().map(|(_, time)| time);
            for entry in entries.iter().filter(|entry| entry.row.status != Status::Unsupported) {
                let best = entry.matched && fastest.is_some() && entry.time() == fastest;
                let text = match entry.per_second().filter(|_| stream) {
                    Some(rate) => entry.marked(&units::number(rate)),
                    None => entry.outcome(),
                };
                *grid.cell(entry.transport(), column) = Cell { text, best };
            }
        }
        let entries = || sizes.iter().flat_map(|(_, entries)| entries.iter());
        let failed = entries().filter(|entry| entry.row.status == Status::Failed);
        let failed =
            failed.filter_map(|e| Some(format!("At {}, {}", units::size(e.size()), remark(e)?)));
        Table {
            title: format!("{}, {figure}: {conditions}", setup.name()),
            columns: sizes.iter().map(|(size, _)| units::size(**size)).collect(),
            notes: unmatched_note(entries()).into_iter().chain(failed).collect(),
            lines: grid.lines,
        }
    };
    sizes.chunks(across).map(table).filter(|table| !table.lines.is_empty()).collect()
}

/// The time of each configuration that several runs have, with its ratio to the first run's.
pub(crate) fn side_by_side(runs: &[Results], labels: &[String]) -> Vec<Table> {
    let mut groups: BTreeMap<_, Vec<(usize, Entry)>> = BTreeMap::new();
    for (index, run) in runs.iter().enumerate() {
        for row in run.results.iter().filter(|row| row.status != Status::Unsupported) {
            let key = (Setup::of(&row.config), Mode::new(&row.config.wait), row.config.size);
            groups.entry(key).or_default().push((index, Entry::main(row)));
        }
    }
    groups.retain(|_, entries| entries.iter().any(|(index, _)| *index != entries[0].0));
    let floor = |index| view::floor(&runs[index], 0).map_or("unknown".to_owned(), units::time);
    let floors = (0..runs.len()).map(floor).collect::<Vec<_>>().join(" / ");
    let table = |((setup, wait, size), mut entries): ((Setup, Mode, u64), Vec<(usize, Entry)>)| {
        let time = |entry: &Entry| entry.time().unwrap_or(f64::INFINITY);
        entries.sort_by(|a, b| a.0.cmp(&b.0).then(time(&a.1).total_cmp(&time(&b.1))));
        let mut grid = Grid::new(2 * runs.len() - 1);
        let mut first = BTreeMap::new();
        for (index, entry) in &entries {
            let name = entry.transport();
            grid.cell(name, *index).text = entry.outcome();
            let Some(time) = entry.time().filter(|_| entry.matched) else { continue };
            if *index == 0 {
                first.insert(name, time);
            } else if let Some(first) = first.get(name) {
                grid.cell(name, runs.len() - 1 + index).text = units::ratio(time / first);
            }
        }
        let ratios = (2..=runs.len()).map(|number| format!("run {number} ÷ run 1"));
        let (size, conditions) = (units::size(size), setup.conditions(Some(wait.1)));
        Table {
            title: format!(
                "{}, {size}, time per {}: {conditions}, floors {floors}",
                setup.name(),
                setup.unit()
            ),
            columns: labels.iter().cloned().chain(ratios).collect(),
            lines: grid.lines,
            notes: unmatched_note(entries.iter().map(|(_, entry)| entry)),
        }
    };
    groups.into_iter().map(table).collect()
}

/// What the mark means, if one of the entries has it.
fn unmatched_note<'a>(mut entries: impl Iterator<Item = &'a Entry<'a>>) -> Vec<String> {
    let note = format!("{UNMATCHED} Measured in another placement, so not comparable.");
    entries.any(|entry| !entry.matched).then_some(note).into_iter().collect()
}

/// Lines in the order in which their transports first appear.
struct Grid<'a> {
    columns: usize,
    places: BTreeMap<&'a str, usize>,
    lines: Vec<Line>,
}

impl<'a> Grid<'a> {
    fn new(columns: usize) -> Self {
        Self { columns, places: BTreeMap::new(), lines: Vec::new() }
    }

    fn cell(&mut self, transport: &'a str, column: usize) -> &mut Cell {
        let place = *self.places.entry(transport).or_insert_with(|| {
            let cells = (0..self.columns).map(|_| None.into()).collect();
            self.lines.push(Line { transport: transport.to_owned(), cells });
            self.lines.len() - 1
        });
        &mut self.lines[place].cells[column]
    }
}
