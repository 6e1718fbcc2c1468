//! The floor: how long a bare cache line takes to go to the other core and back.
//!
//! Two threads flip a word back and forth 100 times on each of 15 cache lines, and the median line
//! counts.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{hint, io, thread};

use ipc_consumer::cpu;

use super::{statistics, stop};

/// A line's address decides which slice of the shared cache it passes through, and so its time. The
/// median over several lines removes that effect, and that of an interrupt during one of them.
const LINES: usize = 15;
const TRIPS: u32 = 100;
/// A wait this long means that the other thread is not running.
const SPINS_BEFORE_YIELD: u32 = 1 << 14;

#[derive(Debug, Default)]
#[repr(align(256))]
struct Line(AtomicBool);

impl Line {
    /// Waits until the word is `from`, and flips it.
    #[inline(always)]
    fn flip(&self, from: bool) {
        let mut spins = 0;
        while self.0.compare_exchange(from, !from, Ordering::Relaxed, Ordering::Relaxed).is_err() {
            spins += 1;
            if spins == SPINS_BEFORE_YIELD {
                spins = 0;
                thread::yield_now();
            }
        }
    }
}

/// Measures the floor between the calling thread and a thread on another core, which sleeps
/// between measurements.
#[derive(Debug)]
pub struct Floor {
    lines: Arc<[Line; LINES]>,
    wake: mpsc::Sender<()>,
}

impl Floor {
    /// Starts the far thread on `core`.
    pub fn new(core: usize) -> io::Result<Self> {
        let lines: Arc<[Line; LINES]> = Arc::default();
        let (wake, calls) = mpsc::channel();
        let theirs = Arc::clone(&lines);
        thread::Builder::new().name("floor".into()).spawn(move || {
            // The run has already tried to pin to this core, and its results record a refusal.
            cpu::pin(core);
            for () in calls {
                theirs.iter().for_each(|line| (0..TRIPS + 2).for_each(|_| line.flip(true)));
            }
        })?;
        Ok(Self { lines, wake })
    }

    /// Nanoseconds per round trip, now. It takes some hundreds of microseconds to find out.
    pub fn measure(&mut self) -> Option<f64> {
        self.wake.send(()).ok()?;
        statistics::median(self.lines.iter().map(|line| {
            // The second flip succeeds only once the far thread has reached this line.
            line.flip(false);
            line.flip(false);
            let start = Instant::now();
            (0..TRIPS).for_each(|_| line.flip(false));
            start.elapsed().as_nanos() as f64 / f64::from(TRIPS)
        }))
    }
}

/// Keeps `cores` busy for `duration`, so that they leave their idle states and speed up.
pub fn warm_up(cores: &[usize], duration: Duration) {
    let mut cores = cores.to_vec();
    cores.sort_unstable();
    cores.dedup();
    let start = Instant::now();
    thread::scope(|scope| {
        for core in cores {
            scope.spawn(move || {
                // Unpinned, it still keeps some CPU busy.
                cpu::pin(core);
                while start.elapsed() < duration && !stop::requested() {
                    hint::spin_loop();
                }
            });
        }
    });
}
