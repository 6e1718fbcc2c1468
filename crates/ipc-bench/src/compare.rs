//! What changed between two runs.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use crate::report::about::{differences, same_floor};
use crate::report::table::{Line, Table};
use crate::report::terminal::{aligned, paragraph};
use crate::report::units::{self, counted, plausible};
use crate::report::view::{Entry, Mode, Setup, UNMATCHED};
use crate::report::words::plain;
use crate::results::{Results, Row, Status};

/// The least noise assumed: two runs differ by more than the rounds within one do.
const LEAST_NOISE: f64 = 0.05;

/// The spread assumed for a time without a confidence interval.
const UNKNOWN_SPREAD: f64 = 0.10;

/// The differences between two runs.
#[derive(Debug)]
pub(crate) struct Comparison {
    /// The changes that exceed the noise, and a summary, for standard output. Ends with a newline.
    pub text: String,
    /// Why the runs may not be comparable, a sentence each, for standard error.
    pub warnings: Vec<String>,
    /// The threshold was passed, or could not be checked: the exit status should be 1.
    pub failed: bool,
}

/// Compares the configurations that both runs have, each in a placement that both saw.
///
/// With a `threshold` in percent, the comparison fails if one of them is slower by more than that
/// and the noise, if one no longer works, or if none could be compared.
pub(crate) fn compare(old: &Results, new: &Results, threshold: Option<f64>) -> Comparison {
    let (old_rows, new_rows) = (by_config(old), by_config(new));
    let mut tally = Tally::default();
    let mut tables: BTreeMap<_, Table> = BTreeMap::new();
    for (key @ (setup, wait, size, transport), old) in &old_rows {
        let Some(new) = new_rows.get(key) else { continue };
        let change = Change::between(old, new);
        let Some(verdict) = tally.count(&change, threshold) else { continue };
        let table = tables.entry((setup, wait)).or_insert_with(|| empty_table(setup, wait));
        let cells = change.cells(*size, verdict).map(Into::into).into();
        table.lines.push(Line { transport: (*transport).to_owned(), cells });
        if let (Status::Ok, Some(reason)) = (old.status, &new.reason) {
            table.notes.push(format!("{transport} at {}: {reason}", units::size(*size)));
        }
    }

    let mut warnings = differences(old, new);
    for (name, run, rows, others) in
        [("old", old, &old_rows, &new_rows), ("new", new, &new_rows, &old_rows)]
    {
        if run.run.interrupted {
            warnings.push(format!("The {name} run was interrupted."));
        }
        let alone = rows.keys().filter(|key| !others.contains_key(key)).count() as u64;
        if alone > 0 {
            warnings.push(format!("Only in the {name} run: {}.", counted(alone, "result")));
        }
    }
    if tally.elsewhere > 0 {
        warnings.push(format!(
            "The placements differ for {}, marked {UNMATCHED} and not judged. Repeat a run, or \
             give it a longer --duration.",
            counted(tally.elsewhere, "result")
        ));
    }

    let (summary, failed) = tally.conclude(threshold);
    let parts: Vec<_> = tables.values().map(aligned).chain([summary]).collect();
    let warnings = warnings.iter().map(|warning| plain(warning)).collect();
    Comparison { text: parts.join("\n"), warnings, failed }
}

fn by_config(run: &Results) -> BTreeMap<(Setup<'_>, Mode<'_>, u64, &str), &Row> {
    let keyed = run.results.iter().map(|row| {
        let config = &row.config;
        ((Setup::of(config), Mode::new(&config.wait), config.size, &*config.transport), row)
    });
    keyed.collect()
}

fn empty_table(setup: &Setup, wait: &Mode) -> Table {
    let conditions = setup.conditions(Some(wait.1));
    let columns = ["size", "old", "new", "change", "noise", "old floor", "new floor", "verdict"];
    Table {
        title: format!("{}, time per {}: {conditions}", setup.name(), setup.unit()),
        columns: columns.map(str::to_owned).into(),
        ..Table::default()
    }
}

/// One configuration in both runs.
struct Change<'a> {
    old: Entry<'a>,
    new: Entry<'a>,
    same_placement: bool,
}

impl<'a> Change<'a> {
    /// Takes the placement that both rows saw with the most rounds, or else their own figures.
    fn between(old: &'a Row, new: &'a Row) -> Self {
        // No machine has more, and the pairs are searched one by one.
        const PLACEMENTS: usize = 16;
        let timed = |row| Entry::all(row).take(PLACEMENTS).filter(|entry| entry.time().is_some());
        let floor = |entry: &Entry| plausible(entry.figures.floor_ns);
        // With a floor but no placement, the rounds of an unmatched row straddled a move.
        let steady = |entry: &Entry| entry.figures.placement.is_some() || !entry.row.unmatched;
        let shared = timed(old)
            .flat_map(|old| timed(new).map(move |new| (old, new)))
            .filter(|(old, new)| steady(old) && steady(new))
            .filter(|(old, new)| floor(old).zip(floor(new)).is_none_or(|(a, b)| same_floor(a, b)))
            .min_by_key(|(old, new)| std::cmp::Reverse(old.figures.rounds.min(new.figures.rounds)));
        let (old, new) = shared.unwrap_or((Entry::main(old), Entry::main(new)));
        Self { old, new, same_placement: shared.is_some() }
    }

    /// The new time over the old.
    fn ratio(&self) -> Option<f64> {
        Some(self.new.time()? / self.old.time()?)
    }

    /// The fraction by which the two times may differ by chance. Intervals are often lopsided, so
    /// only the sides that face each other count.
    fn noise(&self) -> f64 {
        let (old, new) = (margins(&self.old), margins(&self.new));
        let slower = self.new.time() > self.old.time();
        let facing = if slower { old.1 + new.0 } else { old.0 + new.1 };
        facing.max(LEAST_NOISE)
    }

    fn cells(&self, size: u64, verdict: &str) -> [Option<String>; 8] {
        let signed = |ratio: f64| {
            format!(
                "{}{}",
                if ratio < 1.0 { '-' } else { '+' },
                units::percent((ratio - 1.0).abs())
            )
        };
        let floor = |entry: &Entry| plausible(entry.figures.floor_ns).map(units::time);
        [
            Some(units::size(size)),
            Some(self.old.outcome()),
            Some(self.new.outcome()),
            self.ratio().map(signed),
            self.ratio().map(|_| units::percent(self.noise())),
            floor(&self.old),
            floor(&self.new),
            Some(verdict.to_owned()),
        ]
    }
}

/// How far a time's interval reaches below and above it, as fractions of it.
fn margins(entry: &Entry) -> (f64, f64) {
    match entry.time().zip(entry.interval()) {
        Some((time, (low, high))) if (low..=high).contains(&time) => {
            (1.0 - low / time, high / time - 1.0)
        }
        _ => (UNKNOWN_SPREAD, UNKNOWN_SPREAD),
    }
}

/// How many configurations came out each way.
#[derive(Default)]
struct Tally {
    slower: u64,
    faster: u64,
    same: u64,
    broken: u64,
    fixed: u64,
    elsewhere: u64,
    past_threshold: u64,
}

impl Tally {
    /// Counts a change, and returns its verdict if it is worth a line.
    fn count(&mut self, change: &Change, threshold: Option<f64>) -> Option<&'static str> {
        let beyond_noise = |ratio: f64| ratio.max(1.0 / ratio) > 1.0 + change.noise();
        let (count, verdict) = match change.ratio() {
            None if change.old.time().is_some() => (&mut self.broken, Some("broken")),
            None if change.new.time().is_some() => (&mut self.fixed, Some("fixed")),
            None => return None,
            Some(_) if !change.same_placement => (&mut self.elsewhere, Some(UNMATCHED)),
            Some(ratio) if !beyond_noise(ratio) => (&mut self.same, None),
            Some(..1.0) => (&mut self.faster, Some("faster")),
            Some(ratio) => {
                let past = threshold.is_some_and(|percent| ratio > 1.0 + percent / 100.0);
                self.past_threshold += u64::from(past);
                (&mut self.slower, Some(if past { "SLOWER" } else { "slower" }))
            }
        };
        *count += 1;
        verdict
    }

    /// The closing lines, and whether the comparison fails.
    fn conclude(&self, threshold: Option<f64>) -> (String, bool) {
        let Self { slower, faster, same, broken, fixed, elsewhere, past_threshold } = *self;
        let mut line = format!("{slower} slower, {faster} faster, {same} within the noise");
        for (count, what) in [(broken, "broken"), (fixed, "fixed"), (elsewhere, "not judged")] {
            if count > 0 {
                line += &format!(", {count} {what}");
            }
        }
        let mut text = paragraph(&(line + "."));
        let none = slower + faster + same + broken == 0;
        if none {
            text +=
                "Nothing could be compared: no result is in both runs with the same placement.\n";
        }
        let Some(threshold) = threshold else { return (text, false) };
        let failed = none || past_threshold + broken > 0;
        text += &match (none, failed) {
            (true, _) => format!("Failed: the threshold of {threshold}% could not be checked.\n"),
            (_, true) => format!(
                "Failed: {past_threshold} slower by more than {threshold}%, {broken} broken.\n"
            ),
            (_, false) => {
                format!("Passed: none is slower by more than {threshold}% and the noise.\n")
            }
        };
        (text, failed)
    }
}
