//! `shm_ring`'s reader, over real shared memory that a peer writes anything to.

#![no_main]
#![allow(dead_code, reason = "only the reading side of these files is used")]

#[path = "../../crates/ipc-transports/shm-ring/src/inbox.rs"]
mod inbox;
#[path = "../../crates/ipc-transports/shm-ring/src/layout.rs"]
mod layout;
#[path = "../../crates/ipc-transports/shm-ring/src/pool.rs"]
mod pool;
#[path = "../../crates/ipc-transports/shm-ring/src/prefetch.rs"]
mod prefetch;
#[path = "../../crates/ipc-transports/shm-ring/src/region.rs"]
mod region;
#[path = "../../crates/ipc-transports/shm-ring/src/word.rs"]
mod word;

use std::hint::black_box;
use std::sync::atomic::Ordering::Relaxed;

use ipc_core::{Error, Result};
use ipc_transport_support::sys::Mapping;

use crate::inbox::Inbox;
use crate::layout::Geometry;
use crate::region::Region;

/// The next message, by the same calls as a connection makes.
fn receive(inbox: &mut Inbox) -> Result<&[u8]> {
    if let Some((position, len)) = inbox.take_from_run() {
        return Ok(inbox.region.record_bytes(position, len));
    }
    inbox.give_back();
    if !inbox.has_records() && inbox.poll().is_none() {
        return Ok(&[]);
    }
    if let Some((len, _)) = inbox.take_small() {
        return Ok(&inbox.region.line_bytes()[..len]);
    }
    let message = inbox.take_answerable().map_or_else(|| inbox.take(), Ok)?;
    Ok(inbox.region.bytes(message.at, message.len))
}

libfuzzer_sys::fuzz_target!(|input: (u32, u32, Vec<(u8, u16, u64)>)| {
    let (limit, start) = (input.0 as usize % (1 << 20), input.1);
    let geometry = Geometry::new(limit).unwrap();
    let memory = Region::new(Mapping::create(geometry.size()).unwrap().0.into(), geometry, 0);
    memory.tail().store(start, Relaxed);
    memory.head().store(start & !7, Relaxed);
    let mut inbox = Inbox::new(memory.clone(), limit);
    for (step, offset, word) in input.2 {
        match step % 8 {
            0 => memory.line().store(word, Relaxed),
            1 => memory.header(start.wrapping_add(offset.into())).store(word, Relaxed),
            2 => memory.head().store((start & !7).wrapping_add(word as u32), Relaxed),
            3 => {
                if let Some(buffer) = pool::Buffer::from_code(offset.into()) {
                    memory.extent(buffer).store(word as u32, Relaxed);
                }
                inbox.give_back();
                pool::trim(&mut inbox.region, &[0, 1], limit);
            }
            _ => match receive(&mut inbox) {
                Ok(message) => {
                    assert!(message.len() <= limit);
                    black_box((message.first().copied(), message.last().copied()));
                }
                Err(error) => assert!(matches!(error, Error::Protocol { .. }), "{error}"),
            },
        }
    }
});
