//! Keeps several requests in flight from one thread.

use std::time::Instant;

use ipc_core::Deadline;

/// Decides whether the producer sends or receives next, and can time each request.
///
/// While a reply is due, a send does not wait for room: the consumer may itself be waiting for room
/// for that reply. The producer takes the reply and tries again, so no window can deadlock.
#[derive(Debug)]
pub struct Window<'a> {
    size: u64,
    count: u64,
    sent: u64,
    answered: u64,
    stopwatch: Option<Stopwatch<'a>>,
}

impl<'a> Window<'a> {
    /// For `count` requests, of which up to `size` are in flight.
    pub(crate) fn new(size: u32, count: u64) -> Self {
        Self { size: size.into(), count, sent: 0, answered: 0, stopwatch: None }
    }

    /// For one request for each of `latencies`, which get the nanoseconds from its first try until
    /// its reply has been checked.
    pub(crate) fn timing(size: u32, latencies: &'a mut [u64]) -> Self {
        let count = latencies.len() as u64;
        let stopwatch = Stopwatch { latencies, origin: Instant::now(), started: 0, fresh: None };
        Self { stopwatch: Some(stopwatch), ..Self::new(size, count) }
    }

    /// Like [`timing`](Self::timing), where each of `latencies` holds its request's start already,
    /// in nanoseconds after `origin`.
    pub(crate) fn overdue(size: u32, origin: Instant, latencies: &'a mut [u64]) -> Self {
        let started = latencies.len();
        let stopwatch = Stopwatch { latencies, origin, started, fresh: None };
        Self { stopwatch: Some(stopwatch), ..Self::new(size, started as u64) }
    }

    #[inline(always)]
    pub(crate) fn is_done(&self) -> bool {
        self.answered == self.count
    }

    /// If a request is to be tried now, how long it may wait for room.
    #[inline(always)]
    pub(crate) fn next_send(&mut self) -> Option<Deadline> {
        let in_flight = self.sent - self.answered;
        if in_flight == self.size || self.sent == self.count {
            return None;
        }
        if let Some(stopwatch) = &mut self.stopwatch {
            stopwatch.start(self.sent as usize);
        }
        Some(if in_flight == 0 { Deadline::NEVER } else { Deadline::NOW })
    }

    #[inline(always)]
    pub(crate) fn note_sent(&mut self) {
        self.sent += 1;
    }

    #[inline(always)]
    pub(crate) fn note_answered(&mut self) {
        if let Some(stopwatch) = &mut self.stopwatch {
            stopwatch.stop(self.answered as usize);
        }
        self.answered += 1;
    }
}

#[derive(Debug)]
struct Stopwatch<'a> {
    /// While a request is in flight, its entry holds its start.
    latencies: &'a mut [u64],
    origin: Instant,
    started: usize,
    /// The last reading, if no call has come since. One reading ends a request and starts the next.
    fresh: Option<u64>,
}

impl Stopwatch<'_> {
    fn now(&self) -> u64 {
        self.origin.elapsed().as_nanos() as u64
    }

    fn start(&mut self, request: usize) {
        let fresh = self.fresh.take();
        if request == self.started {
            self.latencies[request] = fresh.unwrap_or_else(|| self.now());
            self.started += 1;
        }
    }

    fn stop(&mut self, request: usize) {
        let now = self.now();
        self.latencies[request] = now - self.latencies[request];
        self.fresh = Some(now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The calls for five requests through a channel that holds `room`: `S` for a send that may
    /// wait, `s` for one that may not, `x` for one that found no room, and `r` for a receive.
    fn calls(mut window: Window<'_>, room: u64) -> String {
        let mut calls = String::new();
        while !window.is_done() {
            match window.next_send() {
                Some(deadline) if window.sent - window.answered < room => {
                    calls.push(if deadline == Deadline::NEVER { 'S' } else { 's' });
                    window.note_sent();
                }
                tried => {
                    calls.push_str(if tried.is_some() { "xr" } else { "r" });
                    window.note_answered();
                }
            }
        }
        calls
    }

    #[test]
    fn the_window_is_kept_full_and_a_send_waits_only_when_no_reply_is_due() {
        assert_eq!(calls(Window::new(3, 5), 9), "Sssrsrsrrr");
        assert_eq!(calls(Window::new(3, 5), 2), "Ssxrsxrsxrsrr");
        assert_eq!(calls(Window::new(3, 5), 1), "SxrSxrSxrSxrSr");
    }

    #[test]
    fn a_request_is_timed_from_its_first_try_across_the_replies_before_its_own() {
        const PAUSE: std::time::Duration = std::time::Duration::from_millis(2);
        let mut latencies = [0; 2];
        let mut window = Window::timing(2, &mut latencies);
        window.next_send();
        window.note_sent();
        window.next_send();
        std::thread::sleep(PAUSE);
        window.note_answered();
        window.next_send();
        window.note_sent();
        window.note_answered();
        assert!(latencies.iter().all(|&ns| u128::from(ns) >= PAUSE.as_nanos()), "{latencies:?}");
    }
}
