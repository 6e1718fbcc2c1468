//! One configuration in two runs, and whether its figures differ by more than the noise.

use crate::report::about::same_floor;
use crate::report::units::{countable, plausible};
use crate::report::view::Entry;
use crate::results::Row;

/// The least noise assumed: two runs differ by more than the rounds within one do.
const LEAST_NOISE: f64 = 0.05;

/// A figure that is compared. Lower is better in each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Figure {
    Time,
    Cpu,
    P99,
}

impl Figure {
    pub fn name(self) -> &'static str {
        match self {
            Self::Time => "time",
            Self::Cpu => "CPU time",
            Self::P99 => "p99",
        }
    }

    /// The words for a rise and for a fall.
    pub fn directions(self) -> [&'static str; 2] {
        if self == Self::Time { ["slower", "faster"] } else { ["higher", "lower"] }
    }

    /// Its value in `entry`, if that was measured.
    pub fn of(self, entry: &Entry) -> Option<Estimate> {
        let f = entry.figures;
        // The last is the spread that is assumed where the file has no interval.
        let (value, low, high, assumed) = match self {
            Self::Time => (f.time_ns, f.time_low_ns, f.time_high_ns, 0.10),
            Self::Cpu => (f.cpu_ns, f.cpu_low_ns, f.cpu_high_ns, 0.10),
            Self::P99 => (f.p99_ns, f.p99_low_ns, f.p99_high_ns, 0.25),
        };
        let value = entry.time().and(plausible(value))?;
        let (below, above) = match countable(low).zip(plausible(high)) {
            Some((low, high)) if (low..=high).contains(&value) => {
                (1.0 - low / value, high / value - 1.0)
            }
            _ => (assumed, assumed),
        };
        Some(Estimate { value, below, above })
    }
}

/// A value, and how far its interval reaches below and above it, as fractions of it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Estimate {
    pub value: f64,
    below: f64,
    above: f64,
}

/// A figure that both runs have.
#[derive(Clone, Copy, Debug)]
pub(super) struct Difference {
    /// The new value over the old.
    pub ratio: f64,
    /// The fraction by which the two may differ by chance.
    pub noise: f64,
    /// The highest ratio that the intervals leave possible.
    pub worst_ratio: f64,
}

impl Difference {
    pub fn between(old: Estimate, new: Estimate) -> Self {
        let ratio = new.value / old.value;
        // Intervals are often lopsided, so only the sides that face each other count.
        let facing = if ratio > 1.0 { old.above + new.below } else { old.below + new.above };
        let worst_ratio = ratio * (1.0 + old.below.hypot(new.above));
        Self { ratio, noise: facing.max(LEAST_NOISE), worst_ratio }
    }

    pub fn exceeds_noise(self) -> bool {
        self.ratio.max(1.0 / self.ratio) > 1.0 + self.noise
    }
}

/// One configuration in both runs.
pub(super) struct Change<'a> {
    pub old: Entry<'a>,
    pub new: Entry<'a>,
    pub same_placement: bool,
}

impl<'a> Change<'a> {
    /// Takes the placement that both rows saw with the most rounds, or else their own figures.
    pub fn between(old: &'a Row, new: &'a Row) -> Self {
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
}
