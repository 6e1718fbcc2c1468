//! A reader over real shared memory that the publisher writes anything to.

use std::hint::black_box;

use std::sync::atomic::Ordering::Relaxed;

use ipc_core::{Error, Result};

use crate::layout::{MOVED, Page};
use crate::memory::{ReadOnlyMemory, WritableMemory};
use crate::reader::Reader;
use crate::settings::Delivery;
use crate::sizes::PINS;

const SLOTS: usize = 2;

/// Each step is a choice of action, and the word to store. Receives may fail, but only cleanly.
/// A `window` of 0 stands for every message.
pub fn hostile_publisher(window: u8, first: u64, steps: &[(u8, u64)]) {
    let (mut theirs, page) = (WritableMemory::create(1, SLOTS, 0).unwrap(), Page::default());
    let mut ours = theirs.files().map().unwrap();
    let delivery = if window == 0 { Delivery::Every } else { Delivery::Recent(window.into()) };
    let mut reader = Reader::new(delivery, first);
    for &(choice, word) in steps {
        let (ring, which) = (theirs.ring(), usize::from(choice / 16));
        let slot = ring.slot(which as u64);
        match choice % 16 {
            0 | 1 => slot.number.store(word, Relaxed),
            2 | 3 => slot.len.store(word, Relaxed),
            4 | 5 => slot.data[0].store(word, Relaxed),
            6 | 7 => ring.header.newest.0.number.store(word, Relaxed),
            8 => ring.header.first_kept.0.store(word % 4, Relaxed),
            9 => page.status.0.store(word as u32 % 8, Relaxed),
            10 => {
                theirs.bytes_mut((1 << 16) + word as usize % (1 << 19), 1).unwrap().copy_from(b"x")
            }
            _ => match receive(&mut reader, &mut ours, &page, which % PINS) {
                Ok(()) | Err(Error::Protocol { .. } | Error::Disconnected { .. }) => {}
                Err(other) => panic!("{other}"),
            },
        }
    }
}

/// Touches both ends of the next message, by the same calls as a subscriber makes.
fn receive(
    reader: &mut Reader,
    memory: &mut ReadOnlyMemory,
    page: &Page,
    pin: usize,
) -> Result<()> {
    reader.end_loan(page);
    let Some(found) = reader.look(memory.view().ring(), page, pin)? else {
        // Otherwise a wait would return at once, for ever.
        let has_moved = page.status.0.load(Relaxed) & MOVED != 0;
        assert!(has_moved || !reader.is_ready(memory.view().ring(), page));
        return Ok(());
    };
    reader.take(page, &found, true);
    let bytes = match found.pooled() {
        Some(range) => {
            memory.reach(range.end)?;
            memory.view().bytes(range).lend()
        }
        None => reader.inline(&found),
    };
    assert_eq!(bytes.len(), found.len);
    black_box((bytes.first().copied(), bytes.last().copied()));
    Ok(())
}
