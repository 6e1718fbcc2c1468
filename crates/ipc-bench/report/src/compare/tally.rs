//! Judges one figure of each configuration, and counts the verdicts.

use super::change::{Change, Difference, Figure};
use crate::report::units::counted;
use crate::report::view::UNMATCHED;

/// Without a threshold, a time is inconclusive if a rise by this many percent could hide in its noise.
const LARGE_RISE: f64 = 25.0;

/// How many configurations came out each way in one figure.
#[derive(Debug)]
pub(super) struct Tally {
    pub figure: Figure,
    /// In percent.
    threshold: Option<f64>,
    higher: u64,
    lower: u64,
    same: u64,
    broken: u64,
    fixed: u64,
    /// Measured in different placements.
    pub elsewhere: u64,
    past_threshold: u64,
    /// Counted among `higher`, `lower` or `same` as well.
    inconclusive: u64,
}

/// What a threshold says of a comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Outcome {
    Passed,
    Inconclusive,
    Failed,
}

impl Tally {
    pub fn new(figure: Figure, threshold: Option<f64>) -> Self {
        let [higher, lower, same, broken, fixed, elsewhere, past_threshold, inconclusive] = [0; 8];
        Self {
            figure,
            threshold,
            higher,
            lower,
            same,
            broken,
            fixed,
            elsewhere,
            past_threshold,
            inconclusive,
        }
    }

    /// Counts a change, and returns its verdict if it is worth a line.
    pub fn count(&mut self, change: &Change) -> Option<String> {
        let is_time = self.figure == Figure::Time;
        let (count, verdict) = match [change.old, change.new].map(|entry| self.figure.of(&entry)) {
            [Some(old), Some(new)] if change.same_placement => {
                return self.judge(Difference::between(old, new));
            }
            [Some(_), Some(_)] => (&mut self.elsewhere, UNMATCHED),
            [Some(_), None] if is_time => (&mut self.broken, "broken"),
            [None, Some(_)] if is_time => (&mut self.fixed, "fixed"),
            _ => return None,
        };
        *count += 1;
        is_time.then(|| verdict.to_owned())
    }

    fn judge(&mut self, difference: Difference) -> Option<String> {
        let [rise, fall] = self.figure.directions();
        let is_past = |ratio: f64, percent: f64| ratio > 1.0 + percent / 100.0;
        let (count, verdict) = match difference.ratio {
            _ if !difference.exceeds_noise() => (&mut self.same, None),
            ..1.0 => (&mut self.lower, Some(fall)),
            _ => (&mut self.higher, Some(rise)),
        };
        *count += 1;
        let inconclusive = match self.threshold {
            Some(percent) if verdict == Some(rise) && is_past(difference.ratio, percent) => {
                self.past_threshold += 1;
                return Some(rise.to_uppercase());
            }
            Some(percent) => is_past(difference.worst_ratio, percent),
            None if self.figure == Figure::Time && verdict.is_none() => {
                is_past(difference.worst_ratio, LARGE_RISE)
            }
            None => false,
        };
        self.inconclusive += u64::from(inconclusive);
        let words: Vec<_> =
            verdict.into_iter().chain(inconclusive.then_some("inconclusive")).collect();
        (!words.is_empty()).then(|| words.join(", "))
    }

    pub fn compared(&self) -> u64 {
        self.higher + self.lower + self.same + self.broken
    }

    /// The counts in a sentence or two. The time always has them, and another figure if compared.
    pub fn counts(&self) -> Option<String> {
        let ([rise, fall], Self { higher, lower, same, .. }) = (self.figure.directions(), self);
        let mut line = format!("{higher} {rise}, {lower} {fall}, {same} within the noise");
        if self.figure != Figure::Time {
            return (self.compared() > 0).then(|| format!("{}: {line}.", self.figure.name()));
        }
        let others =
            [(self.broken, "broken"), (self.fixed, "fixed"), (self.elsewhere, "not judged")];
        for (count, what) in others.into_iter().filter(|&(count, _)| count > 0) {
            line += &format!(", {count} {what}");
        }
        if let (None, count @ 1..) = (self.threshold, self.inconclusive) {
            line += &format!(
                ". Inconclusive: for {count}, the noise could hide a rise of {LARGE_RISE}%"
            );
        }
        Some(line + ".")
    }

    /// What its threshold says, if it has one, and that as a sentence.
    pub fn conclusion(&self) -> Option<(Outcome, String)> {
        let (threshold, Self { past_threshold, broken, .. }) = (self.threshold?, self);
        let (past, of, broken) = match self.figure {
            Figure::Time => ("slower".to_owned(), String::new(), format!(", {broken} broken")),
            other => (
                format!("higher in {}", other.name()),
                format!(" for {}", other.name()),
                String::new(),
            ),
        };
        let past = format!("{past} by more than {threshold}%");
        Some(match self.inconclusive + self.elsewhere {
            _ if self.compared() == 0 => (
                Outcome::Failed,
                format!("Failed: the threshold of {threshold}%{of} could not be checked."),
            ),
            _ if past_threshold + self.broken > 0 => {
                (Outcome::Failed, format!("Failed: {past_threshold} {past}{broken}."))
            }
            0 => (Outcome::Passed, format!("Passed: none is {past}.")),
            unknown => (
                Outcome::Inconclusive,
                format!(
                    "Inconclusive: {} may be {past}. Repeat both runs on a quieter machine or with \
                     a longer --duration.",
                    counted(unknown, "result")
                ),
            ),
        })
    }
}
