//! Model checks of the code that ships: the line, the ring, the buffers, pieces and the sleep flag.
//!
//! The protocol's source files are compiled here as they are. Only what is beneath them is
//! replaced: the layout by a tiny one, the memory by loom's, and the bell's socket by a counter.
//! Loom fails a model on a data race in a message's bytes, and on a sleeper that nobody wakes.
//! To see it catch a fault, weaken a `Release` in `outbox.rs`.

#![cfg(unix)]
#![allow(dead_code, reason = "the models use only part of the protocol's files")]

#[path = "../../src/channel.rs"]
mod channel;
#[path = "../../../../ipc-link/src/bell/ending.rs"]
mod ending;
#[path = "../../../../ipc-link/src/bell/flag.rs"]
mod flag;
#[path = "../../src/inbox.rs"]
mod inbox;
#[path = "../../src/kept.rs"]
mod kept;
#[path = "../../src/outbox.rs"]
mod outbox;
#[path = "../../src/pace.rs"]
mod pace;
#[path = "../../src/pieces.rs"]
mod pieces;
#[path = "../../src/pool.rs"]
mod pool;
#[path = "../../src/receiver.rs"]
mod receiver;
#[path = "../../src/sender.rs"]
mod sender;
#[path = "../../src/word.rs"]
mod word;

mod bell;
mod event_loop;
mod layout;
mod memory;
mod region;
mod shutdown;

use ipc_core::half::{RecvHalf, SendHalf};
use ipc_core::{Deadline, Error};
use loom::sync::atomic;
use loom::thread;

use crate::bell::{Bell, Ringer};
use crate::channel::Channel;
use crate::layout::{LIMIT, MEDIUM, PIECE, RING_BYTES};
use crate::memory::{Memory, Shared};
use crate::receiver::RingReceiver;
use crate::region::Region;

const NEVER: Deadline = Deadline::NEVER;
const SMALL: usize = 1;

/// Runs the host and the guest against each other in every order with up to two preemptions.
/// `LOOM_MAX_PREEMPTIONS` raises that.
fn model(host: fn(Channel), guest: fn(Channel)) {
    model_with(true, host, guest);
}

/// The same, with marked words or as with a peer of the first release.
fn model_with(marks: bool, host: fn(Channel), guest: fn(Channel)) {
    model_after(marks, |_| {}, host, guest);
}

/// The same, after the host has run `prepare` alone, which adds no orders to try.
fn model_after(marks: bool, prepare: fn(&mut Channel), host: fn(Channel), guest: fn(Channel)) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(2);
    builder.max_branches = 10_000;
    builder.check(move || {
        let shared = Shared::new();
        let channel = |side, bells| {
            Channel::new(Region::pair(Memory::new(&shared), side), bells, LIMIT, marks)
        };
        let ((host_send, guest_recv), (guest_send, host_recv)) = (Bell::pair(), Bell::pair());
        let (mut ours, theirs) =
            (channel(0, [host_send, host_recv]), channel(1, [guest_send, guest_recv]));
        prepare(&mut ours);
        let peer = thread::spawn(move || guest(theirs));
        host(ours);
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
fn stream<const COUNT: u8, const LEN: usize>(marks: bool) {
    model_with(
        marks,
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
    stream::<4, RING_BYTES>(true);
}

#[test]
fn it_does_so_without_marks_too() {
    stream::<4, RING_BYTES>(false);
}

#[test]
fn short_records_are_taken_in_runs() {
    stream::<3, SMALL>(true);
    stream::<3, SMALL>(false);
}

#[test]
fn buffers_run_out_and_come_back() {
    stream::<3, MEDIUM>(true);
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

#[test]
fn a_short_answer_passes_the_buffer_back() {
    model(
        |mut host| {
            for tag in [1, 3] {
                send(&mut host, tag, MEDIUM);
                expect(&mut host, tag + 1, SMALL);
            }
        },
        |mut guest| {
            for tag in [1, 3] {
                expect(&mut guest, tag, MEDIUM);
                send(&mut guest, tag + 1, SMALL);
            }
        },
    );
}

#[test]
fn a_batch_wakes_its_receiver_before_it_waits_for_room() {
    model(
        |mut host| {
            host.send_batch(&[&[1; RING_BYTES], &[2; RING_BYTES], &[3; RING_BYTES]]).unwrap()
        },
        |mut guest| (1..=3).for_each(|tag| expect(&mut guest, tag, RING_BYTES)),
    );
}

/// Receives in pieces, and returns the bytes that were shown with the outcome.
fn pieces(channel: &mut Channel) -> (Vec<u8>, ipc_core::Result<usize>) {
    let mut shown = Vec::new();
    let outcome = channel.recv_pieces_by(NEVER, |offset, piece| {
        assert_eq!(offset, shown.len());
        shown.extend_from_slice(piece);
    });
    (shown, outcome)
}

#[test]
fn pieces_belong_to_the_next_message() {
    model(
        |mut host| (1..=2).for_each(|tag| send(&mut host, tag, 2 * PIECE)),
        |mut guest| {
            for tag in 1..=2 {
                let (shown, outcome) = pieces(&mut guest);
                assert_eq!((shown, outcome.unwrap()), (vec![tag; 2 * PIECE], 2 * PIECE));
            }
        },
    );
}

#[test]
fn a_sender_that_ends_in_a_message_delivers_none_of_it() {
    model(
        |mut host| {
            let mut buffer = host.sender.reserve(3 * PIECE, NEVER).unwrap().unwrap();
            host.sender.copy(&[1; 3 * PIECE], &mut buffer);
            // A process that dies frees nothing.
            drop(buffer.pass_on());
        },
        |mut guest| {
            let (shown, outcome) = pieces(&mut guest);
            assert!(shown.len() < 3 * PIECE && shown.iter().all(|&byte| byte == 1));
            assert!(matches!(outcome, Err(Error::Disconnected { .. })));
            assert!(matches!(guest.recv_by(NEVER), Err(Error::Disconnected { .. })));
        },
    );
}

#[test]
fn a_kept_message_is_dropped_on_another_thread() {
    model(
        |mut host| (1..=3).for_each(|tag| send(&mut host, tag, MEDIUM)),
        |mut guest| {
            let kept = guest.recv_owned_by(NEVER).unwrap();
            assert!(kept.is_lent());
            let worker = thread::spawn(move || assert_eq!(*kept, [1; MEDIUM]));
            (2..=3).for_each(|tag| expect(&mut guest, tag, MEDIUM));
            worker.join().unwrap();
        },
    );
}

#[test]
fn dropping_a_kept_message_wakes_the_sender() {
    model(
        |mut host| (1..=3).for_each(|tag| send(&mut host, tag, MEDIUM)),
        |mut guest| {
            let kept = guest.recv_owned_by(NEVER).unwrap();
            expect(&mut guest, 2, MEDIUM);
            drop(kept);
            // The second buffer is still lent, so only the drop can have made room.
            let RingReceiver { inbox, bell, .. } = &mut guest.receiver;
            bell.wait(NEVER, "the third message", || inbox.poll().then_some(())).unwrap();
        },
    );
}
