//! A peer that writes anything to the shared memory, for the fuzz target and a property test.

use std::hint::black_box;
use std::sync::atomic::Ordering::Relaxed;

use ipc_core::{Error, Result};
use ipc_sys as sys;

use crate::inbox::{Inbox, Message, Place};
use crate::layout::{Geometry, RING_CAPACITY};
use crate::memory::Memory;
use crate::pieces::Preview;
use crate::pool;
use crate::region::Region;
use crate::word::{Area, BufferId, Spot};

/// Shows the next message or its beginning to `each`, by the same calls as a connection makes.
fn receive(
    inbox: &mut Inbox,
    preview: &mut Preview,
    in_batches: bool,
    mut each: &mut dyn FnMut(usize, &[u8]),
) -> Result<()> {
    let message = match inbox.take_from_run() {
        Some(message) => message,
        None => {
            inbox.give_back();
            inbox.set_batch(in_batches);
            inbox.start_run();
            match (preview.poll(&inbox.region), inbox.poll()) {
                (false, false) => return Ok(()),
                (true, false) => return preview.show(inbox, &mut each),
                (_, true) => take(inbox)?,
            }
        }
    };
    std::mem::replace(preview, Preview::new()).finish(inbox, message, &mut each)
}

fn take(inbox: &mut Inbox) -> Result<Message> {
    assert!(inbox.next_len() <= inbox.limit);
    if let Some(len) = inbox.take_small() {
        return Ok(Message { place: Place::Line, len });
    }
    match inbox.take_reply_in_buffer() {
        Some(len) => Ok(Message { place: Place::Buffer, len }),
        None => inbox.take_from_run().map_or_else(|| inbox.take(), Ok),
    }
}

/// A choice of action, an offset or a buffer, and the word to store.
pub type Step = (u8, u16, u64);

/// Takes the steps on a ring whose first position is `start`. Receives may fail, but only cleanly.
pub fn hostile_peer(limit: u32, start: u32, steps: &[Step]) {
    let limit = limit as usize % (1 << 20);
    let geometry = Geometry::new(limit, 0).unwrap();
    let mapped = Memory::map(&sys::create_memory(geometry.size()).unwrap(), geometry).unwrap();
    let ([mut memory, _], [_, inward]) = (Region::pair(mapped.clone(), 0), Region::pair(mapped, 1));
    memory.tail().store(start, Relaxed);
    memory.head().store(start & !7, Relaxed);
    memory.map(Area::Overflow).unwrap();
    let first = Spot { area: Area::Ring, offset: start % RING_CAPACITY };
    let (mut inbox, mut preview) = (Inbox::new(inward, limit), Preview::new());
    for &(step, offset, word) in steps {
        match step % 12 {
            0 => memory.line().store(word, Relaxed),
            1 => {
                let offset = (first.offset + u32::from(offset)) % RING_CAPACITY;
                memory.word_at(Spot { offset, ..first }).store(word, Relaxed);
            }
            10 => memory
                .word_at(Spot { area: Area::Overflow, offset: offset.into() })
                .store(word, Relaxed),
            11 => memory.in_use(0).store(word as u32, Relaxed),
            2 => memory.head().store((start & !7).wrapping_add(word as u32), Relaxed),
            3 => memory.progress().store(word, Relaxed),
            4 => {
                if let Some(buffer) = BufferId::from_code(offset.into()) {
                    memory.extent(buffer).store(word as u32, Relaxed);
                }
                inbox.give_back();
                pool::trim(&inbox.region, &[0, 1], limit);
                if inbox.has_overflowed {
                    inbox.shrink();
                }
            }
            5 => inbox.cached_claim = inbox.held.take().map(pool::Buffer::pass_on),
            step => {
                let outcome = receive(&mut inbox, &mut preview, step == 6, &mut |offset, piece| {
                    assert!(offset + piece.len() <= limit);
                    black_box((piece.first().copied(), piece.last().copied()));
                });
                assert!(matches!(outcome, Ok(()) | Err(Error::Protocol { .. })), "{outcome:?}");
            }
        }
    }
}
