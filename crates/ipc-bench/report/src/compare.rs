//! What changed between two runs.

mod change;
mod tally;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use self::change::{Change, Difference, Figure};
use self::tally::{Outcome, Tally};
use crate::report::about::differences;
use crate::report::table::{Line, Table};
use crate::report::terminal::{aligned, paragraph};
use crate::report::units::{self, counted, plausible};
use crate::report::view::{Entry, Mode, Setup, UNMATCHED};
use crate::report::words::plain;
use crate::results::{Results, Row, Status};

/// What makes a comparison fail. A threshold is a rise in percent, which must exceed the noise too.
#[derive(Clone, Copy, Debug, Default)]
pub struct Gates {
    /// The threshold for the time. With it, a result that no longer works fails as well.
    pub time: Option<f64>,
    /// The threshold for the CPU time.
    pub cpu: Option<f64>,
    /// The threshold for the 99th percentile.
    pub p99: Option<f64>,
    /// Also fail if the noise leaves open whether a threshold was passed.
    pub strict: bool,
}

/// The differences between two runs.
#[derive(Debug)]
pub struct Comparison {
    /// The changes that exceed the noise, and a summary, for standard output. Ends with a newline.
    pub text: String,
    /// Why the runs may not be comparable, a sentence each, for standard error.
    pub warnings: Vec<String>,
    /// A threshold was passed, or could not be checked: the exit status should be 1.
    pub failed: bool,
}

type Rows<'a> = BTreeMap<(Setup<'a>, Mode<'a>, u64, &'a str), &'a Row>;

/// Compares the configurations that both runs have, each in a placement that both saw.
pub fn compare(old: &Results, new: &Results, gates: Gates) -> Comparison {
    let (old_rows, new_rows) = (by_config(old), by_config(new));
    let mut tallies =
        [(Figure::Time, gates.time), (Figure::Cpu, gates.cpu), (Figure::P99, gates.p99)]
            .map(|(figure, threshold)| Tally::new(figure, threshold));
    let mut parts: Vec<_> = labels(old, new).into_iter().collect();
    parts.extend(tallies.iter_mut().flat_map(|tally| tables(&old_rows, &new_rows, tally)));

    let [time, ..] = &tallies;
    let has_common = old_rows.keys().any(|key| new_rows.contains_key(key));
    let mut sentences: Vec<_> = tallies.iter().filter_map(Tally::counts).collect();
    if time.compared() == 0 {
        let why = match time.elsewhere {
            _ if !has_common => {
                format!("no configuration is in both runs{}", settings_apart(old, new))
            }
            0 => "no result was measured in both runs".to_owned(),
            _ => "no result is in both runs with the cores equally far apart".to_owned(),
        };
        sentences.push(format!("Nothing could be compared: {why}."));
    }
    let mut conclusions: Vec<_> = tallies.iter().filter_map(Tally::conclusion).collect();
    conclusions.sort_by_key(|&(outcome, _)| outcome);
    let worst = conclusions.last().map(|&(outcome, _)| outcome);
    sentences.extend(conclusions.into_iter().map(|(_, sentence)| sentence));
    parts.push(sentences.iter().map(|sentence| paragraph(sentence)).collect());

    // Where nothing is alike, other cores or placements follow from the settings and explain nothing.
    let mut warnings = if has_common { differences(old, new) } else { Vec::new() };
    warnings.extend(shortcomings("old", old, &old_rows, &new_rows));
    warnings.extend(shortcomings("new", new, &new_rows, &old_rows));
    if time.elsewhere > 0 {
        warnings.push(format!(
            "The distance between the cores differs for {}, marked {UNMATCHED} and not judged. Repeat a run, or \
             give it a longer --duration.",
            counted(time.elsewhere, "result")
        ));
    }
    Comparison {
        text: parts.join("\n"),
        warnings: warnings.iter().map(|warning| plain(warning)).collect(),
        failed: worst >= Some(if gates.strict { Outcome::Inconclusive } else { Outcome::Failed }),
    }
}

fn by_config(run: &Results) -> Rows<'_> {
    let keyed = run.results.iter().map(|row| {
        let config = &row.config;
        ((Setup::of(config), Mode::new(&config.wait), config.size, &*config.transport), row)
    });
    keyed.collect()
}

fn labels(old: &Results, new: &Results) -> Option<String> {
    let labels = [old, new].map(|run| run.run.label.as_deref());
    let [old, new] = labels.map(|label| label.unwrap_or("no label"));
    (labels != [None; 2]).then(|| paragraph(&format!("old: {old} · new: {new}")))
}

/// Warnings about the run called `name`, which has `rows` where the other has `others`.
fn shortcomings(name: &str, run: &Results, rows: &Rows, others: &Rows) -> Vec<String> {
    let alone = rows.keys().filter(|key| !others.contains_key(key)).count() as u64;
    let warnings = [
        run.run.interrupted.then(|| format!("The {name} run was interrupted.")),
        (run.run.throttled_periods > Some(0))
            .then(|| format!("The {name} run was throttled by its CPU quota.")),
        (alone > 0).then(|| format!("Only in the {name} run: {}.", counted(alone, "result"))),
    ];
    warnings.into_iter().flatten().collect()
}

/// A clause with the keys that have no value in common between the runs, or nothing.
fn settings_apart(old: &Results, new: &Results) -> String {
    let values = |run: &Results| {
        let mut values: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for row in &run.results {
            let mut config = row.config.clone();
            config.pattern = Setup::of(&row.config).pattern;
            let Ok(serde_json::Value::Object(keys)) = serde_json::to_value(config) else {
                continue;
            };
            for (key, value) in keys {
                values.entry(key).or_default().insert(value.to_string().replace("null", "none"));
            }
        }
        values
    };
    let list = |values: BTreeSet<String>| Vec::from_iter(values).join(", ").replace('"', "");
    let both = values(old).into_iter().zip(values(new).into_values());
    let apart = both.filter(|((_, old), new)| old.is_disjoint(new));
    let apart: Vec<_> = apart
        .map(|((key, old), new)| format!("{key} ({} against {})", list(old), list(new)))
        .collect();
    if apart.is_empty() {
        String::new()
    } else {
        format!(". They differ in {}", apart.join(" and "))
    }
}

/// Counts every change in the figure of `tally`, and lays out those that are worth a line.
fn tables(old_rows: &Rows, new_rows: &Rows, tally: &mut Tally) -> Vec<String> {
    let (figure, mut tables) = (tally.figure, BTreeMap::new());
    for (key @ (setup, wait, size, transport), old) in old_rows {
        let Some(new) = new_rows.get(key) else { continue };
        let change = Change::between(old, new);
        let Some(verdict) = tally.count(&change) else { continue };
        let table = tables.entry((setup, wait)).or_insert_with(|| empty_table(figure, setup, wait));
        let cells = cells(figure, &change, verdict).map(Into::into).into();
        table.lines.push(Line { name: (*transport).to_owned(), cells });
        if let (Status::Ok, Some(reason)) = (old.status, &new.reason) {
            table.notes.push(format!("{transport} at {}: {reason}", units::size(*size)));
        }
    }
    tables.values().map(aligned).collect()
}

fn empty_table(figure: Figure, setup: &Setup, wait: &Mode) -> Table {
    let conditions = setup.conditions(Some(wait.1));
    let columns =
        ["size", "old", "new", "change", "noise", "old distance", "new distance", "verdict"];
    let per = if figure == Figure::P99 { String::new() } else { format!(" per {}", setup.unit()) };
    Table {
        title: format!("{}, {}{per}: {conditions}", setup.name(), figure.name()),
        columns: columns.map(str::to_owned).into(),
        ..Table::default()
    }
}

fn cells(figure: Figure, Change { old, new, .. }: &Change, verdict: String) -> [Option<String>; 8] {
    let value = |entry: &Entry| match figure.of(entry) {
        Some(estimate) => entry.marked(&units::time(estimate.value)),
        None => entry.outcome(),
    };
    let difference =
        figure.of(old).zip(figure.of(new)).map(|(old, new)| Difference::between(old, new));
    let signed = |Difference { ratio, .. }| {
        format!("{}{}", if ratio < 1.0 { '-' } else { '+' }, units::percent((ratio - 1.0).abs()))
    };
    let floor = |entry: &Entry| plausible(entry.figures.floor_ns).map(units::time);
    [
        Some(units::size(old.size())),
        Some(value(old)),
        Some(value(new)),
        difference.map(signed),
        difference.map(|difference| units::percent(difference.noise)),
        floor(old),
        floor(new),
        Some(verdict),
    ]
}
