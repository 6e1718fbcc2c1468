//! Adds up what the soak's workers report.

use std::time::Duration;

use super::work::Event;
use crate::isolate::Outcome;

#[derive(Debug, Default)]
pub(super) struct Tally {
    pub(super) kills: usize,
    /// In rising order.
    notices: Vec<Duration>,
    messages: u64,
    /// Workers that met a missing or damaged message, or any other breach of the contract.
    losses: usize,
    hangs: usize,
    /// Descriptors and files.
    leaks: usize,
}

impl Tally {
    pub(super) const HEADING: &str = "\
        | Transport | Kills | Losses | Hangs | Leaks | p50 ms | p99 ms | max ms | Target ms | Late |\n\
        |---|--:|--:|--:|--:|--:|--:|--:|--:|--:|";

    pub(super) const ROUNDS_HEADING: &str = "\
        | Transport | Rounds | Messages | Losses | Hangs | Leaks |\n\
        |---|--:|--:|--:|--:|--:|";

    /// Adds one worker's outcome, and says what went wrong in it.
    pub(super) fn add(&mut self, outcome: &Outcome) -> Option<String> {
        let mut faults = Vec::new();
        for line in outcome.output.lines().filter(|line| !line.is_empty()) {
            match serde_json::from_str(line) {
                Ok(Event::Killed(notice)) => {
                    self.kills += 1;
                    self.notices.extend(notice);
                }
                Ok(Event::Carried(messages)) => self.messages += messages,
                Ok(Event::Leaked { descriptors: 0, files: 0 }) => {}
                Ok(Event::Leaked { descriptors, files }) => {
                    self.leaks += descriptors + files;
                    faults.push(format!("leaked {descriptors} descriptors and {files} files"));
                }
                Err(_) => faults.push(line.into()),
            }
        }
        self.notices.sort();
        match outcome.status {
            Some(status) if status.success() => {}
            Some(status) => {
                self.losses += 1;
                faults.push(format!("ended with {status}"));
            }
            None => {
                self.hangs += 1;
                faults.push("hung".into());
            }
        }
        (!faults.is_empty()).then(|| faults.join("\n"))
    }

    pub(super) fn faults(&self) -> usize {
        self.losses + self.hangs
    }

    pub(super) fn is_clean(&self) -> bool {
        self.faults() + self.leaks == 0
    }

    /// The time within which this many deaths in a hundred were noticed.
    pub(super) fn percentile(&self, percent: usize) -> Option<Duration> {
        self.notices.get((self.notices.len() * percent).div_ceil(100).checked_sub(1)?).copied()
    }

    pub(super) fn late(&self, target: Duration) -> usize {
        self.notices.iter().filter(|&&notice| notice > target).count()
    }

    pub(super) fn row(&self, name: &str, target: Duration) -> String {
        let Self { kills, losses, hangs, leaks, .. } = self;
        let millis = |time: Duration| format!("{:.1}", time.as_secs_f64() * 1e3);
        let times =
            [50, 99, 100].map(|percent| self.percentile(percent).map_or("-".into(), millis));
        format!(
            "| `{name}` | {kills} | {losses} | {hangs} | {leaks} | {} | {} | {} |",
            times.join(" | "),
            target.as_millis(),
            self.late(target),
        )
    }

    pub(super) fn rounds_row(&self, name: &str, rounds: u64) -> String {
        let Self { messages, losses, hangs, leaks, .. } = self;
        format!("| `{name}` | {rounds} | {messages} | {losses} | {hangs} | {leaks} |")
    }

    pub(super) fn stream_summary(&self, name: &str, took: Duration) -> String {
        let Self { messages, losses, hangs, leaks, .. } = self;
        format!(
            "`{name}` carried {messages} mixed messages in {:.1} s: \
             {losses} losses, {hangs} hangs, {leaks} leaks.",
            took.as_secs_f64()
        )
    }
}

#[cfg(test)]
mod tests {
    use std::process::ExitStatus;

    use super::*;

    fn outcome(status: Option<ExitStatus>, events: impl IntoIterator<Item = Event>) -> Outcome {
        let lines = events.into_iter().map(|event| serde_json::to_string(&event).unwrap() + "\n");
        Outcome { status, output: lines.collect() }
    }

    #[test]
    fn a_row_has_the_percentiles_and_the_late_deaths() {
        let kills = (1..=200).rev().map(|ms| Event::Killed(Some(Duration::from_millis(ms))));
        let mut tally = Tally::default();
        assert_eq!(tally.add(&outcome(Some(ExitStatus::default()), kills)), None);
        assert_eq!(
            tally.row("a", Duration::from_millis(190)),
            "| `a` | 200 | 0 | 0 | 0 | 100.0 | 198.0 | 200.0 | 190 | 10 |"
        );
    }

    #[test]
    fn a_hang_keeps_the_events_before_it() {
        let events = [Event::Killed(None), Event::Leaked { descriptors: 2, files: 1 }];
        let mut tally = Tally::default();
        assert!(tally.add(&outcome(None, events)).unwrap().ends_with("hung"));
        assert_eq!((tally.kills, tally.hangs, tally.leaks), (1, 1, 3));
        assert_eq!(tally.percentile(50), None);
    }
}
