//! Who sends what, and when.

use std::time::Instant;

use crate::fault::Fault;
use crate::shape::{Side, Workload};
use crate::timed::Task;
use crate::traffic::Traffic;
use crate::window::Window;
use crate::wire::Wire;

impl Traffic {
    /// Plays this side's part in `count` round trips, or in a stream of `count` messages and its
    /// acknowledgement.
    #[inline]
    pub fn exchange(&mut self, wire: &mut dyn Wire, count: u64) -> Result<(), Fault> {
        let window = self.shape.pattern.window;
        match (self.side, self.shape.workload) {
            _ if count == 0 => Ok(()),
            (Side::Producer, Workload::Stream) => {
                wire.run(Task::Send(count), self)?;
                wire.run(Task::Receive(1), self)
            }
            (Side::Consumer, Workload::Stream) => {
                wire.run(Task::Receive(count), self)?;
                wire.run(Task::Send(1), self)
            }
            (Side::Producer, _) if window > 1 => {
                wire.run(Task::Pipeline(Window::new(window, count)), self)
            }
            (Side::Producer, _) => {
                wire.run(Task::Send(1), self)?;
                wire.run(Task::Answer(count - 1), self)?;
                wire.run(Task::Receive(1), self)
            }
            (Side::Consumer, _) => wire.run(Task::Answer(count), self),
        }
    }

    /// The producer's [`exchange`](Self::exchange), with a call of `pause` before its last message.
    /// So the pause is over before the consumer goes on to whatever follows.
    pub fn exchange_with_pause(
        &mut self,
        wire: &mut dyn Wire,
        count: u64,
        pause: impl FnOnce(),
    ) -> Result<(), Fault> {
        let before = count.saturating_sub(1);
        match self.shape.workload {
            Workload::Stream => wire.run(Task::Send(before), self)?,
            _ => self.exchange(wire, before)?,
        }
        pause();
        self.exchange(wire, count - before)
    }

    /// The producer's part in one round trip for each of `latencies`, which get their nanoseconds.
    /// Each takes one reading of the clock.
    pub fn time_each(&mut self, wire: &mut dyn Wire, latencies: &mut [u64]) -> Result<(), Fault> {
        let window = self.shape.pattern.window;
        if window > 1 {
            return wire.run(Task::Pipeline(Window::timing(window, latencies)), self);
        }
        let mut last = Instant::now();
        for latency in latencies {
            self.exchange(wire, 1)?;
            let now = Instant::now();
            *latency = (now - last).as_nanos() as u64;
            last = now;
        }
        Ok(())
    }

    /// The producer's part in round trips that are due already. Each of `latencies` holds when its
    /// request was due, in nanoseconds after `origin`, and gets the time from then until its reply.
    pub fn time_overdue(
        &mut self,
        wire: &mut dyn Wire,
        origin: Instant,
        latencies: &mut [u64],
    ) -> Result<(), Fault> {
        let window = self.shape.pattern.window;
        if window > 1 {
            return wire.run(Task::Pipeline(Window::overdue(window, origin, latencies)), self);
        }
        for latency in latencies {
            self.exchange(wire, 1)?;
            *latency = origin.elapsed().as_nanos() as u64 - *latency;
        }
        Ok(())
    }
}
