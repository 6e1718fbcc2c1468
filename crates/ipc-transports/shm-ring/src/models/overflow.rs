//! Growing into the overflow, and giving its memory back while the sender goes on.

use ipc_core::half::SendHalf;
use ipc_core::{Deadline, Sender};

use super::layout::{MAX_INLINE_RECORD, MEDIUM, SMALL};
use super::protocol::{expect, send};
use super::run::model_with_capacity;
use crate::channel::Channel;

const CAPACITY: usize = 4 * MEDIUM;
const INLINE: usize = MAX_INLINE_RECORD;

/// Sends messages that nobody reads yet, none of which may wait.
fn burst<const COUNT: u8, const LEN: usize>(host: &mut Channel) {
    (1..=COUNT).for_each(|tag| host.send_by(&[tag; LEN], Deadline::NOW).unwrap());
}

fn trim(guest: &mut Channel) {
    guest.receiver.give_back();
    guest.receiver.trim();
}

#[test]
fn a_burst_goes_on_in_the_overflow_while_it_is_read() {
    model_with_capacity(
        CAPACITY,
        burst::<2, INLINE>,
        |mut host| (3..=6).for_each(|tag| send(&mut host, tag, INLINE)),
        |mut guest| (1..=6).for_each(|tag| expect(&mut guest, tag, INLINE)),
    );
}

#[test]
fn shrinking_races_with_a_sender_in_its_lease_and_past_it() {
    model_with_capacity(
        CAPACITY,
        burst::<3, INLINE>,
        |mut host| (4..=6).for_each(|tag| send(&mut host, tag, INLINE)),
        |mut guest| {
            (1..=3).for_each(|tag| expect(&mut guest, tag, INLINE));
            trim(&mut guest);
            (4..=5).for_each(|tag| expect(&mut guest, tag, INLINE));
            trim(&mut guest);
            expect(&mut guest, 6, INLINE);
        },
    );
}

#[test]
fn shrinking_races_with_a_long_record_and_with_one_that_is_given_up() {
    model_with_capacity(
        CAPACITY,
        burst::<3, MEDIUM>,
        |host| {
            let mut sender = Sender::new(host);
            sender.reserve(MEDIUM).unwrap().fill(0xff);
            sender.send(&[4; MEDIUM]).unwrap();
            sender.send(&[5; SMALL]).unwrap();
        },
        |mut guest| {
            (1..=3).for_each(|tag| expect(&mut guest, tag, MEDIUM));
            trim(&mut guest);
            expect(&mut guest, 4, MEDIUM);
            expect(&mut guest, 5, SMALL);
        },
    );
}
