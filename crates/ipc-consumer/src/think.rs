//! The work that a consumer does for each message.

use std::time::{Duration, Instant};

use crate::draws::Draws;

const SEED: u64 = 3;

/// A busy wait for a seeded time, uniform from 0 to twice the mean.
#[derive(Debug)]
pub(crate) struct Think {
    times_ns: Draws,
    pub(crate) sequence: u32,
}

impl Think {
    pub(crate) fn new(mean_ns: u32) -> Self {
        Self { times_ns: Draws::around(SEED, mean_ns), sequence: 0 }
    }

    /// Spins on the clock. A counted loop would need calibrating in each consumer, and so give each
    /// transport different work.
    pub(crate) fn work(&mut self) {
        let time = Duration::from_nanos(self.times_ns.at(self.sequence).into());
        self.sequence = self.sequence.wrapping_add(1);
        let mut last = Instant::now();
        let end = last + time;
        loop {
            let now = Instant::now();
            // The first and the last reading together take one more step than the clock shows.
            if now + (now - last) >= end {
                return;
            }
            last = now;
        }
    }
}
