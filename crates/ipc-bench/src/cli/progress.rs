//! Shows how far a run has got, and saves it as it goes.

use std::io::{self, IsTerminal};
use std::path::Path;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::console::note;
use crate::measure::Observer;
use crate::results::Results;

const STEPS: f64 = 1000.0;
const LINE_EVERY: Duration = Duration::from_secs(5);

/// A bar on a terminal, and plain lines elsewhere. The bar has no thread to redraw it, which would
/// disturb the rounds.
pub(super) struct Progress<'a> {
    bar: Option<ProgressBar>,
    /// When the first round ended.
    start: Option<Instant>,
    last_line: Instant,
    folder: &'a Path,
    has_warned: bool,
}

impl<'a> Progress<'a> {
    pub(super) fn new(results: usize, folder: &'a Path) -> Self {
        let plural = if results == 1 { "" } else { "s" };
        note(format_args!("measuring {results} result{plural} into {}", folder.display()));
        let style = ProgressStyle::with_template("{wide_bar} {percent:>3}% {msg:18}").ok();
        let bar = style.filter(|_| io::stderr().is_terminal()).map(|style| {
            let bar = ProgressBar::new(STEPS as u64).with_style(style);
            bar.set_message("warming up");
            bar
        });
        Self { bar, start: None, last_line: Instant::now(), folder, has_warned: false }
    }
}

impl Observer for Progress<'_> {
    fn progress(&mut self, share: f64) {
        if self.start.is_none() {
            // One round tells nothing of the time left, however long connecting took.
            self.last_line = Instant::now();
        }
        let elapsed = self.start.get_or_insert_with(Instant::now).elapsed().as_secs_f64();
        let seconds = (elapsed * (1.0 - share) / share.max(1e-6)).ceil() as u64;
        let left = match seconds {
            _ if share >= 1.0 => "finishing".to_owned(),
            _ => {
                format!("{} left", humantime::format_duration(Duration::from_secs(seconds.max(1))))
            }
        };
        if let Some(bar) = &self.bar {
            bar.set_position((share * STEPS) as u64);
            bar.set_message(left);
        } else if self.last_line.elapsed() >= LINE_EVERY {
            self.last_line = Instant::now();
            note(format_args!("{:3.0}%, {left}", share * 100.0));
        }
    }

    fn checkpoint(&mut self, results: &Results) {
        // With --force, earlier results stay until there is something to replace them with.
        if !results.has_measurements() {
            return;
        }
        if let (Err(error), false) = (results.save(self.folder), self.has_warned) {
            self.has_warned = true;
            let warn = || note(format_args!("warning: {error}"));
            self.bar.as_ref().map_or_else(warn, |bar| bar.suspend(warn));
        }
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}
