//! The bare loop over shared memory: two raw_sync events, and a reply that overwrites its request.

#![allow(unsafe_code)]

use std::sync::atomic::{Ordering, fence};
use std::{hint, slice};

use anyhow::{Result, anyhow};
use ipc_consumer::shape::Side;
use ipc_sys::Mapping;
use raw_sync::Timeout;
use raw_sync::events::{BusyEvent, EventInit, EventState};

use super::design::{Design, Style};
use super::pair::{End, Loop, check, take_turns};

const LINE: usize = 64;
/// About the least time in which an answer can come.
const PAUSES: u32 = 3;
/// Where a short message starts: in the events' cache line.
const SHORT_START: usize = 8;
/// Where a longer one starts: clear of the events, and of the patterns' page offsets.
const LONG_START: usize = 512;

/// The memory, for each side.
pub fn ends(design: Design) -> Result<[End; 2]> {
    let (_, memory) = Mapping::create(LONG_START + design.size)?;
    Ok([End::both_ways(memory.try_clone()?)?, End::both_ways(memory)?])
}

pub fn open(Design { size, style, .. }: Design, side: Side, end: &End) -> Result<Loop> {
    let memory = Mapping::open(&end.input, LONG_START + size)?;
    let base = memory.start().as_ptr();
    let event = |offset| {
        // SAFETY: the event lies in the mapping, which the loop keeps. The consumer opens first,
        // so nobody uses the event while it is being made.
        let made = unsafe {
            match side {
                Side::Consumer => BusyEvent::new(base.add(offset), true),
                Side::Producer => BusyEvent::from_existing(base.add(offset)),
            }
        };
        made.map(|(event, _)| event).map_err(failure)
    };
    let gap = if style == Style::Apart { 2 * LINE } else { BusyEvent::size_of(None) };
    let (asked, answered) = (event(0)?, event(gap)?);
    let (ours, theirs) = if side == Side::Producer { (asked, answered) } else { (answered, asked) };
    let is_short = style != Style::Apart && SHORT_START + size <= LINE;
    let message = base.wrapping_add(if is_short { SHORT_START } else { LONG_START });

    // The events' own atomics are relaxed, hence the fences.
    Ok(take_turns(
        side,
        size,
        memory,
        move |_, pattern| {
            // SAFETY: the message lies in the mapping, and it is this side's turn.
            pattern.write(unsafe { slice::from_raw_parts_mut(message, size) });
            fence(Ordering::Release);
            ours.set(EventState::Signaled).map_err(failure)
        },
        move |_, pattern| {
            if style == Style::Paused {
                (0..PAUSES).for_each(|_| hint::spin_loop());
            }
            theirs.wait(Timeout::Infinite).map_err(failure)?;
            fence(Ordering::Acquire);
            // SAFETY: as above, now that the peer has signalled.
            check(pattern, unsafe { slice::from_raw_parts(message, size) })
        },
    ))
}

#[cold]
fn failure(cause: Box<dyn std::error::Error>) -> anyhow::Error {
    anyhow!("raw_sync: {cause}")
}
