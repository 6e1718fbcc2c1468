//! The tables, as cells of text. The terminal, HTML and Markdown all show these.

use std::collections::{BTreeMap, BTreeSet};

use super::sweep::Sweep;
use super::units::{self, MISSING, countable, plausible};
use super::view::{self, BEHIND, Entry, Mode, PERCENTILES, Section, Setup, Sizes, UNMATCHED};
use crate::results::{Results, Status};

/// The most sizes or steps side by side: more would not fit a terminal.
const MOST_ACROSS: usize = 7;

#[derive(Debug, Default)]
pub(crate) struct Table {
    pub title: String,
    /// What the lines are, unless they are transports.
    pub first_column: Option<&'static str>,
    /// The headings after the first.
    pub columns: Vec<String>,
    pub lines: Vec<Line>,
    pub notes: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct Line {
    pub name: String,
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
    pub fn first_heading(&self) -> &'static str {
        self.first_column.unwrap_or("transport")
    }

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
        name: entry.transport().to_owned(),
        cells: vec![Some(entry.outcome()).into()],
    };
    let (name, conditions) = (section.setup.name(), section.conditions(Some(wait)));
    let mut table = Table {
        title: format!("{name}, {}: {conditions}", units::size(size)),
        first_column: None,
        columns: vec!["time".to_owned()],
        lines: entries.iter().map(line).collect(),
        notes: all.iter().filter_map(remark).chain(behind_note(all.iter())).collect(),
    };
    let stream = section.setup.workload.is_one_way();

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
        Some(units::ratio(e.time().filter(|_| e.is_ranked())? / fastest?))
    });
    for (index, name) in PERCENTILES.into_iter().enumerate() {
        table.column(name, entries, |e| e.percentiles()[index].map(units::time));
    }
    table
        .column("worst client", entries, |e| plausible(e.figures.worst_client_ns).map(units::time));
    table.column("worst p99", entries, |e| {
        plausible(e.figures.worst_client_p99_ns).map(units::time)
    });
    table.column("publisher CPU", entries, |e| {
        countable(e.figures.publisher_cpu_ns).map(units::time)
    });
    table.column("CPU", entries, |e| countable(e.figures.cpu_ns).map(units::time));
    if section.setup.scheduled() || section.setup.pairs > 1 || section.setup.pattern.clients > 1 {
        table.column("cores", entries, |e| e.cores_busy().map(units::cores));
    }
    table.column("ctxsw", entries, |e| countable(e.figures.context_switches).map(units::events));
    table.column("syscalls", entries, |e| countable(e.figures.syscalls).map(units::events));
    table.column("timer late", entries, |e| countable(e.figures.timer_late_ns).map(units::time));
    table.column("shared new", entries, |e| e.figures.shared_new_bytes.map(units::size));
    table.column("used", entries, |e| e.figures.shared_used_bytes.map(units::size));
    table.column("rested", entries, |e| e.figures.shared_rested_bytes.map(units::size));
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
            Some(format!("{UNMATCHED} {name} is not ranked: it ran with the cores {floor} apart."))
        }
    }
}

/// The time of each transport at each size, or a stream's rate, in as many tables as the sizes need.
pub(crate) fn overview(section: &Section, wait: &str, sizes: &Sizes) -> Vec<Table> {
    let figure = section.setup.figure(section.setup.unit(), true);
    let columns: Vec<_> = sizes.iter().map(|(size, all)| (units::size(*size), &all[..])).collect();
    across(section, wait, &figure, &columns)
}

/// Like [`overview`], at each step of a sweep.
pub(super) fn of_sweep(sweep: &Sweep) -> Vec<Table> {
    let columns: Vec<_> =
        sweep.steps.iter().map(|step| (step.label.clone(), step.entries)).collect();
    across(&sweep.common, sweep.wait, &sweep.title(true), &columns)
}

/// `figure` for each transport in each of the `columns`, which have a heading and their entries.
fn across(
    section: &Section,
    wait: &str,
    figure: &str,
    columns: &[(String, &[Entry])],
) -> Vec<Table> {
    let (setup, conditions) = (section.setup, section.conditions(Some(wait)));
    let stream = setup.is_ranked_by_rate();
    let in_each = columns.len().div_ceil(columns.len().div_ceil(MOST_ACROSS));
    let table = |columns: &[(String, &[Entry])]| {
        let mut grid = Grid::new(columns.len());
        for (column, (_, entries)) in columns.iter().enumerate() {
            let fastest = view::ranked(entries).next().map(|(_, time)| time);
            for entry in entries.iter().filter(|entry| entry.row.status != Status::Unsupported) {
                let best = entry.is_ranked() && fastest.is_some() && entry.time() == fastest;
                let text = match entry.per_second().filter(|_| stream) {
                    Some(rate) => entry.marked(&units::number(rate)),
                    None => entry.outcome_and_cost(),
                };
                *grid.cell(entry.transport(), column) = Cell { text, best };
            }
        }
        let entries = || columns.iter().flat_map(|(_, entries)| entries.iter());
        let failed = columns.iter().flat_map(|(heading, entries)| {
            let failed = entries.iter().filter(|entry| entry.row.status == Status::Failed);
            failed.filter_map(move |entry| Some(format!("At {heading}, {}", remark(entry)?)))
        });
        // Each transport's reason is given once, however many cells it leaves empty.
        let unsupported: BTreeMap<_, _> = entries()
            .filter(|entry| entry.row.status == Status::Unsupported)
            .filter_map(|entry| Some((entry.transport(), remark(entry)?)))
            .collect();
        let marks = unmatched_note(entries()).into_iter().chain(behind_note(entries()));
        Table {
            title: format!("{}, {figure}: {conditions}", setup.name()),
            first_column: None,
            columns: columns.iter().map(|(heading, _)| heading.clone()).collect(),
            notes: marks.chain(failed).chain(unsupported.into_values()).collect(),
            lines: grid.lines,
        }
    };
    columns.chunks(in_each).map(table).collect()
}

/// The time, p99 and cores busy in each wait mode, if `section` has times of one size in several.
/// On a schedule it has the median too.
pub(super) fn by_wait(section: &Section) -> Option<Table> {
    let sizes: BTreeSet<_> = section.waits.values().flat_map(BTreeMap::keys).collect();
    let (setup, waits) = (section.setup, section.waits.len());
    let size = **sizes.first().filter(|_| sizes.len() == 1 && waits > 1)?;
    if setup.is_ranked_by_rate() {
        return None;
    }
    let figures: &[&str] =
        if setup.scheduled() { &["p50", "p99", "cores"] } else { &["p99", "cores"] };
    let width = 1 + figures.len();
    let (mut grid, mut unsupported) = (Grid::new(width * waits), BTreeSet::new());
    for (index, sizes) in section.waits.values().enumerate() {
        for entry in &sizes[&size] {
            if entry.row.status == Status::Unsupported {
                unsupported.insert(entry.transport());
                continue;
            }
            let [p50, _, p99, ..] = entry.percentiles().map(|time| time.map(units::time));
            let texts = [Some(entry.outcome())].into_iter().chain(setup.scheduled().then_some(p50));
            let texts = texts.chain([p99, entry.cores_busy().map(units::cores)]);
            for (column, text) in (width * index..).zip(texts) {
                *grid.cell(entry.transport(), column) = text.into();
            }
        }
    }
    let entries = || section.waits.values().flat_map(|sizes| &sizes[&size]);
    let failed = entries().filter(|entry| entry.row.status == Status::Failed).filter_map(remark);
    let unsupported = (!unsupported.is_empty()).then(|| {
        let names = Vec::from_iter(unsupported).join(", ");
        format!("Unsupported in some or all wait modes: {names}. --verbose says why.")
    });
    let marks = unmatched_note(entries()).into_iter().chain(behind_note(entries()));
    Some(Table {
        title: format!(
            "{}, {}, time per {} by wait: {}",
            setup.name(),
            units::size(size),
            setup.unit(),
            section.conditions(None)
        ),
        first_column: None,
        columns: (section.waits.keys())
            .flat_map(|wait| [&[wait.1], figures].concat())
            .map(str::to_owned)
            .collect(),
        lines: grid.lines,
        notes: marks.chain(failed).chain(unsupported).collect(),
    })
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
    let short = |number: usize| match runs[number - 1].run.label {
        Some(_) => labels[number - 1].clone(),
        None => format!("run {number}"),
    };
    let table = |((setup, wait, size), mut entries): ((Setup, Mode, u64), Vec<(usize, Entry)>)| {
        let time = |entry: &Entry| entry.time().unwrap_or(f64::INFINITY);
        entries.sort_by(|a, b| a.0.cmp(&b.0).then(time(&a.1).total_cmp(&time(&b.1))));
        let mut grid = Grid::new(2 * runs.len() - 1);
        let mut first = BTreeMap::new();
        for (index, entry) in &entries {
            let name = entry.transport();
            grid.cell(name, *index).text = entry.outcome_and_cost();
            let Some(time) = entry.time().filter(|_| entry.is_ranked()) else { continue };
            if *index == 0 {
                first.insert(name, time);
            } else if let Some(first) = first.get(name) {
                grid.cell(name, runs.len() - 1 + index).text = units::ratio(time / first);
            }
        }
        let all = || entries.iter().map(|(_, entry)| entry);
        let ratios = (2..=runs.len()).map(|number| format!("{} ÷ {}", short(number), short(1)));
        let (size, conditions) = (units::size(size), setup.conditions(Some(wait.1)));
        Table {
            title: format!(
                "{}, {size}, {} per {}: {conditions}, cores {floors} apart",
                setup.name(),
                if setup.scheduled() { "time / CPU time" } else { "time" },
                setup.unit()
            ),
            first_column: None,
            columns: labels.iter().cloned().chain(ratios).collect(),
            lines: grid.lines,
            notes: unmatched_note(all()).into_iter().chain(behind_note(all())).collect(),
        }
    };
    groups.into_iter().map(table).collect()
}

/// What the mark means, if one of the entries has it.
fn unmatched_note<'a>(mut entries: impl Iterator<Item = &'a Entry<'a>>) -> Option<String> {
    let note = || {
        format!("{UNMATCHED} Measured at another distance between the cores, so not comparable.")
    };
    entries.any(|entry| !entry.matched).then(note)
}

/// What the mark of a rate that was not held means, if one of the entries has it.
fn behind_note<'a>(mut entries: impl Iterator<Item = &'a Entry<'a>>) -> Option<String> {
    let note = || {
        format!(
            "{BEHIND} Could not hold the rate, so its time is that of a growing backlog and is not ranked."
        )
    };
    entries.any(Entry::fell_behind).then(note)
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
            self.lines.push(Line { name: transport.to_owned(), cells });
            self.lines.len() - 1
        });
        &mut self.lines[place].cells[column]
    }
}
