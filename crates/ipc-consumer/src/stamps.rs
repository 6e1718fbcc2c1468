//! Timestamps of when the consumer checked each message, for one-way latencies.

use std::time::SystemTime;

use ipc_core::Deadline;

use crate::Fault;
use crate::control::Control;
use crate::wire::Wire;

/// This many timestamps fit in one message of any transport.
const IN_ONE_MESSAGE: usize = 256;

/// Nanoseconds on a clock that all processes of a machine share.
#[inline(always)]
pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(1, |time| time.as_nanos() as u64)
}

/// An empty list, whose pages for `count` stamps need not be faulted in while the clock runs.
pub fn room_for(count: u64) -> Vec<u64> {
    let mut stamps = vec![1; count.min(1 << 24) as usize];
    stamps.clear();
    stamps
}

/// Turns the times at which messages were `sent` into their latencies.
pub fn subtract_from(checked: &[u64], sent: &mut [u64]) {
    sent.iter_mut().zip(checked).for_each(|(time, checked)| *time = checked.saturating_sub(*time));
}

/// The consumer's side of [`fetch`].
pub(crate) fn hand_over(wire: &mut dyn Wire, stamps: &[u64]) -> Result<(), Fault> {
    stamps.chunks(IN_ONE_MESSAGE).try_for_each(|some| {
        match Control::receive(wire, Deadline::NEVER)? {
            Control::More => Control::Checked(some.to_vec()).send(wire),
            other => Err(other.unexpected()),
        }
    })
}

/// Asks the consumer for the `count` stamps of its last round.
pub fn fetch(wire: &mut dyn Wire, count: usize) -> Result<Vec<u64>, Fault> {
    let mut stamps = Vec::with_capacity(count);
    while stamps.len() < count {
        Control::More.send(wire)?;
        match Control::receive(wire, Deadline::NEVER)? {
            Control::Checked(some) => stamps.extend(some),
            other => return Err(other.unexpected()),
        }
    }
    Ok(stamps)
}
