//! The bare loop over shared memory: two events that work as raw_sync's `BusyEvent` does, and a reply
//! that overwrites its request.

#![allow(unsafe_code)]

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::{hint, io, slice};

use ipc_consumer::shape::Side;
use memmap2::MmapRaw;

use super::design::{Layout, Style};
use super::turns::{check, take_turns};
use crate::rival::control::Loop;
use crate::rival::end::End;

const LINE: usize = 64;
/// About the least time in which an answer can come.
const PAUSES: u32 = 3;
/// Where a short message starts: in the events' cache line.
const SHORT_START: usize = 8;
/// Where a longer one starts: clear of the events, and of the payloads' page offsets.
const LONG_START: usize = 512;

pub(super) fn open(end: End, Layout { size, style, .. }: Layout) -> io::Result<Loop> {
    let End { side, outgoing, incoming, waiting, .. } = end;
    let gap = if style == Style::Apart { 2 * LINE } else { 2 };
    let (file, ours, theirs) =
        if side == Side::Producer { (outgoing, 0, gap) } else { (incoming, gap, 0) };
    file.set_len((LONG_START + size) as u64)?;
    let memory = MmapRaw::map_raw(&file)?;
    let base = memory.as_mut_ptr();
    // SAFETY: both events lie in the mapping, which the loop keeps, and are used only as atomics.
    let [ours, theirs] = [ours, theirs].map(|at| unsafe { AtomicU8::from_ptr(base.add(at)) });
    let is_short = style != Style::Apart && SHORT_START + size <= LINE;
    let message = base.wrapping_add(if is_short { SHORT_START } else { LONG_START });

    Ok(take_turns(
        memory,
        move |_, series| {
            // SAFETY: the message lies in the mapping, and it is this side's turn.
            series.write(unsafe { slice::from_raw_parts_mut(message, size) });
            ours.store(1, Release);
            Ok(())
        },
        move |_, series| {
            if style == Style::Paused {
                (0..PAUSES).for_each(|_| hint::spin_loop());
            }
            while theirs.compare_exchange(1, 0, Acquire, Relaxed).is_err() {
                waiting.check_peer()?;
            }
            // SAFETY: the message lies in the mapping, and the peer has signalled that it is done.
            check(series, unsafe { slice::from_raw_parts(message, size) })
        },
    ))
}
