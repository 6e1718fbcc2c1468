//! When a sender that never has to wait should ask the kernel whether its peer lives.

use std::time::Duration;

use ipc_sys::coarse_now;

const PROBE_EVERY: Duration = Duration::from_millis(40);
/// The most sends between two readings of the clock.
const LONGEST_STRIDE: u32 = 32;

/// Even a coarse clock takes about as long to read as a small message takes to send. So each
/// reading that finds the time unchanged puts the next one off by one more send.
#[derive(Debug)]
pub(super) struct ProbeTimer {
    sends_left: u32,
    stride: u32,
    last_reading: Duration,
    /// When the peer was last known to live.
    last_probe: Duration,
    due: bool,
    /// The clock reading before the one that made a probe due, if it is recent.
    recent: Option<Duration>,
}

impl ProbeTimer {
    pub(super) fn new() -> Self {
        let now = coarse_now();
        Self {
            sends_left: 1,
            stride: 1,
            last_reading: now,
            last_probe: now,
            due: false,
            recent: None,
        }
    }

    /// Counts a send, and says whether a probe is due. It stays due until it is
    /// [taken](Self::take).
    #[inline(always)]
    pub(super) fn count_send(&mut self) -> bool {
        self.count_send_at(coarse_now)
    }

    #[inline(always)]
    fn count_send_at(&mut self, clock: impl FnOnce() -> Duration) -> bool {
        self.sends_left -= 1;
        self.sends_left == 0 && self.read(clock)
    }

    #[inline(never)]
    fn read(&mut self, clock: impl FnOnce() -> Duration) -> bool {
        let now = clock();
        let unchanged = now == self.last_reading && !self.due;
        self.stride = if unchanged { LONGEST_STRIDE.min(self.stride + 1) } else { 1 };
        if !self.due && !unchanged && now.saturating_sub(self.last_probe) >= PROBE_EVERY {
            self.recent = Some(self.last_reading).filter(|&before| now < before + PROBE_EVERY);
            self.due = true;
        }
        (self.last_reading, self.sends_left) = (now, self.stride);
        self.due
    }

    /// Notes that the peer has answered the last message, and so lived after that was sent. If that
    /// is recent, it stands in for the probe, which a server would otherwise make for each of its
    /// clients.
    pub(super) fn answered(&mut self) {
        if let Some(sent) = self.recent.take() {
            (self.last_probe, self.due) = (sent, false);
        }
    }

    /// Makes a probe due at the next send.
    pub(super) fn hasten(&mut self) {
        (self.sends_left, self.due, self.recent) = (1, true, None);
    }

    /// Whether a probe is due, which the caller must then make.
    pub(super) fn take(&mut self) -> bool {
        if self.due {
            (self.last_probe, self.recent) = (self.last_reading, None);
        }
        std::mem::take(&mut self.due)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The sends, counted from 1, that probe when they are `gap` apart and follow a `burst`.
    fn probing_sends(burst: u32, gap: Duration, count: u32) -> Vec<u32> {
        let mut timer = ProbeTimer::new();
        let start = timer.last_probe;
        let mut send = |at| timer.count_send_at(|| at) && timer.take();
        assert!(!(0..burst).any(|_| send(start)));
        (1..=count).filter(|&index| send(start + gap * index)).collect()
    }

    #[test]
    fn a_slow_sender_probes_on_time() {
        assert_eq!(probing_sends(0, PROBE_EVERY / 4, 12), [4, 8, 12]);
        assert_eq!(probing_sends(0, PROBE_EVERY, 3), [1, 2, 3]);
    }

    #[test]
    fn only_an_answer_to_a_recent_message_saves_a_probe() {
        for (gap, probes) in [(PROBE_EVERY / 4, 0), (PROBE_EVERY, 12)] {
            let mut timer = ProbeTimer::new();
            let start = timer.last_probe;
            let probed = (1..=12).filter(|&index| {
                timer.count_send_at(|| start + gap * index);
                timer.answered();
                timer.take()
            });
            assert_eq!(probed.count(), probes);
        }
    }

    #[test]
    fn a_burst_puts_the_probe_off_by_one_stride_at_most() {
        for burst in [1, 50, 100_000] {
            let sends = probing_sends(burst, PROBE_EVERY, 2 * LONGEST_STRIDE);
            assert!(sends[0] <= LONGEST_STRIDE.min(burst + 1));
            assert_eq!(sends[1], sends[0] + 1);
        }
    }
}
