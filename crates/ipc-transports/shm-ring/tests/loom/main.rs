//! Model checks of the code that ships: the line, the ring, the buffers and the sleep flag.
//!
//! The protocol's source files are compiled here as they are. Only what is beneath them is
//! replaced: the layout by a tiny one, the memory by loom's, and the bell's socket by a counter.
//! Loom fails a model on a data race in a message's bytes, and on a sleeper that nobody wakes.

#![cfg(unix)]
#![allow(dead_code, reason = "the models use only part of the protocol's files")]

#[path = "../../src/channel.rs"]
mod channel;
#[path = "../../../support/src/bell/flag.rs"]
mod flag;
#[path = "../../src/inbox.rs"]
mod inbox;
#[path = "../../src/outbox.rs"]
mod outbox;
#[path = "../../src/pace.rs"]
mod pace;
#[path = "../../src/pool.rs"]
mod pool;
#[path = "../../src/receiver.rs"]
mod receiver;
#[path = "../../src/sender.rs"]
mod sender;
#[path = "../../src/word.rs"]
mod word;

mod bell;
mod layout;
mod region;

use ipc_core::half::{RecvHalf, SendHalf};
use ipc_core::{Deadline, Error};
use loom::sync::atomic;
use loom::thread;

use crate::bell::Bell;
use crate::channel::Channel;
use crate::layout::{LIMIT, MEDIUM, RING_BYTES};
use crate::region::Region;

const NEVER: Deadline = Deadline::NEVER;
const SMALL: usize = 1;

/// Runs the host and the guest against each other in every order with up to two preemptions.
/// `LOOM_MAX_PREEMPTIONS` raises that.
fn model(host: fn(Channel), guest: fn(Channel)) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(2);
    builder.max_branches = 10_000;
    builder.check(move || {
        let region = Region::new();
        let ((host_send, guest_recv), (guest_send, host_recv)) = (Bell::pair(), Bell::pair());
        let theirs = Channel::new(region.reversed(), LIMIT, guest_send, guest_recv);
        let peer = thread::spawn(move || guest(theirs));
        host(Channel::new(region, LIMIT, host_send, host_recv));
        peer.join().unwrap();
    });
}

fn send(channel: &mut Channel, tag: u8, len: usize) {
    channel.send_by(&vec![tag; len], NEVER).unwrap();
}

fn expect(channel: &mut Channel, tag: u8, len: usize) {
    assert_eq!(channel.recv_by(NEVER).unwrap(), vec![tag; len]);
}

/// The host sends messages of these lengths and the guest answers each.
fn ping_pong<const A: usize, const B: usize>() {
    model(
        |mut host| {
            for (tag, len) in [(1, A), (3, B)] {
                send(&mut host, tag, len);
                expect(&mut host, tag + 1, len);
            }
        },
        |mut guest| {
            for (tag, len) in [(1, A), (3, B)] {
                expect(&mut guest, tag, len);
                send(&mut guest, tag + 1, len);
            }
        },
    );
}

/// The host sends `COUNT` messages of `LEN` bytes in a row and leaves.
fn stream<const COUNT: u8, const LEN: usize>() {
    model(
        |mut host| (1..=COUNT).for_each(|tag| send(&mut host, tag, LEN)),
        |mut guest| {
            (1..=COUNT).for_each(|tag| expect(&mut guest, tag, LEN));
            assert!(matches!(guest.recv_by(NEVER), Err(Error::Disconnected { .. })));
        },
    );
}

#[test]
fn small_messages_take_turns_on_the_line() {
    ping_pong::<SMALL, SMALL>();
}

#[test]
fn a_buffer_changes_hands() {
    ping_pong::<MEDIUM, MEDIUM>();
}

#[test]
fn an_outgrown_buffer_is_freed() {
    ping_pong::<MEDIUM, LIMIT>();
}

#[test]
fn the_ring_fills_wraps_and_keeps_order_with_the_line() {
    stream::<4, RING_BYTES>();
}

#[test]
fn short_records_are_taken_in_runs() {
    stream::<3, SMALL>();
}

#[test]
fn buffers_run_out_and_come_back() {
    stream::<3, MEDIUM>();
}

#[test]
fn both_sides_send_at_once() {
    let side = |mut channel: Channel| {
        send(&mut channel, 1, SMALL);
        send(&mut channel, 2, MEDIUM);
        expect(&mut channel, 1, SMALL);
        send(&mut channel, 3, SMALL);
        expect(&mut channel, 2, MEDIUM);
        expect(&mut channel, 3, SMALL);
    };
    model(side, side);
}

#[test]
fn trimming_races_with_a_sender() {
    model(
        |mut host| (1..=2).for_each(|tag| send(&mut host, tag, MEDIUM)),
        |mut guest| {
            expect(&mut guest, 1, MEDIUM);
            guest.receiver.give_back();
            guest.receiver.trim();
            expect(&mut guest, 2, MEDIUM);
        },
    );
}

#[test]
fn a_split_side_talks_to_a_whole_one() {
    model(
        |mut host| {
            send(&mut host, 1, MEDIUM);
            let (mut sender, mut receiver) = host.into_halves();
            assert_eq!(receiver.recv_by(NEVER).unwrap(), [2; MEDIUM]);
            (3..=4).for_each(|tag| sender.send_by(&[tag; MEDIUM], NEVER).unwrap());
        },
        |mut guest| {
            expect(&mut guest, 1, MEDIUM);
            send(&mut guest, 2, MEDIUM);
            (3..=4).for_each(|tag| expect(&mut guest, tag, MEDIUM));
        },
    );
}
