//! The line, the ring, the buffers and pieces, between sides that block.

use ipc_core::half::{RecvHalf, SendHalf};
use ipc_core::{Deadline, Error, Sender};
use loom::thread;

use super::layout::{LIMIT, MAX_INLINE_RECORD, MEDIUM, PIECE, SMALL};
use super::run::model;
use crate::channel::Channel;
use crate::receiver::RingReceiver;
use crate::sender::Route;

const NEVER: Deadline = Deadline::NEVER;

pub(super) fn send(channel: &mut Channel, tag: u8, len: usize) {
    channel.send_by(&vec![tag; len], NEVER).unwrap();
}

pub(super) fn expect(channel: &mut Channel, tag: u8, len: usize) {
    assert_eq!(channel.receiver.recv_by(NEVER).unwrap(), vec![tag; len]);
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
            assert!(matches!(guest.receiver.recv_by(NEVER), Err(Error::Disconnected { .. })));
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
    stream::<4, MAX_INLINE_RECORD>();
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
            host.send_batch(&[
                &[1; MAX_INLINE_RECORD],
                &[2; MAX_INLINE_RECORD],
                &[3; MAX_INLINE_RECORD],
            ])
            .unwrap()
        },
        |mut guest| (1..=3).for_each(|tag| expect(&mut guest, tag, MAX_INLINE_RECORD)),
    );
}

#[test]
fn a_loan_is_given_up_or_committed_in_part() {
    model(
        |host| {
            let mut sender = Sender::new(host);
            for tag in 1..=3 {
                let mut loan = sender.reserve(MEDIUM).unwrap();
                loan.fill(tag);
                if tag > 1 {
                    loan.commit(SMALL).unwrap();
                }
            }
        },
        |mut guest| {
            (2..=3).for_each(|tag| expect(&mut guest, tag, SMALL));
            assert!(matches!(guest.receiver.recv_by(NEVER), Err(Error::Disconnected { .. })));
        },
    );
}

/// Receives in pieces, and returns the bytes that were shown with the outcome.
fn pieces(channel: &mut Channel) -> (Vec<u8>, ipc_core::Result<usize>) {
    let mut shown = Vec::new();
    let outcome = channel.receiver.recv_pieces_by(NEVER, &mut |offset, piece| {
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
            assert_eq!(host.sender.wait_for_route(3 * PIECE, NEVER).unwrap(), Route::Reserved);
            host.sender.write(Route::Reserved, &[1; 3 * PIECE]);
            // A process that dies frees nothing.
            drop(host.sender.reserved.take().unwrap().pass_on());
        },
        |mut guest| {
            let (shown, outcome) = pieces(&mut guest);
            assert!(shown.len() < 3 * PIECE && shown.iter().all(|&byte| byte == 1));
            assert!(matches!(outcome, Err(Error::Disconnected { .. })));
            assert!(matches!(guest.receiver.recv_by(NEVER), Err(Error::Disconnected { .. })));
        },
    );
}

#[test]
fn a_kept_message_is_dropped_on_another_thread() {
    model(
        |mut host| (1..=3).for_each(|tag| send(&mut host, tag, MEDIUM)),
        |mut guest| {
            let kept = guest.receiver.recv_owned_by(NEVER).unwrap();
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
            let kept = guest.receiver.recv_owned_by(NEVER).unwrap();
            expect(&mut guest, 2, MEDIUM);
            drop(kept);
            // The second buffer is still lent, so only the drop can have made room.
            let RingReceiver { inbox, bell, .. } = &mut guest.receiver;
            bell.wait(NEVER, "the third message", || inbox.poll().then_some(())).unwrap();
        },
    );
}
