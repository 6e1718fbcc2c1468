//! No wake-up is lost through `arm`. These sides sleep only as an edge-triggered loop does, so a
//! lost one is a deadlock.

use ipc_core::half::{RecvHalf, SendHalf};
use ipc_core::{Deadline, Error, Interest, Result};

use super::layout::{MAX_INLINE_RECORD, MEDIUM, SMALL};
use super::run::{model, model_after};
use crate::channel::Channel;

/// Repeats a call that does not wait, as the example of `ipc_core::readiness` does.
fn drive<T>(
    channel: &mut Channel,
    interest: Interest,
    mut call: impl FnMut(&mut Channel) -> Result<T>,
) -> Result<T> {
    loop {
        match call(channel) {
            Err(Error::TimedOut { .. }) => {}
            outcome => return outcome,
        }
        let readiness = match interest {
            Interest::Recv => channel.receiver.arm()?,
            Interest::Send => channel.arm()?,
        };
        if !readiness.is_ready() {
            match interest {
                Interest::Recv => channel.receiver.bell.sleep_until_edge(),
                Interest::Send => channel.sender.bell.sleep_until_edge(),
            }
        }
    }
}

fn send(channel: &mut Channel, tag: u8, len: usize) {
    drive(channel, Interest::Send, |it| it.send_by(&vec![tag; len], Deadline::NOW)).unwrap();
}

fn recv(channel: &mut Channel) -> Result<Vec<u8>> {
    drive(channel, Interest::Recv, |it| it.receiver.recv_by(Deadline::NOW).map(<[u8]>::to_vec))
}

/// The host has filled the channel with all but the `LAST` message. It sends that one and leaves.
fn full_channel<const LAST: u8, const LEN: usize>() {
    model_after(
        |host| {
            for tag in 1..=LAST {
                assert_eq!(host.send_by(&[tag; LEN], Deadline::NOW).is_ok(), tag < LAST);
            }
        },
        |mut host| send(&mut host, LAST, LEN),
        |mut guest| {
            (1..=LAST).for_each(|tag| assert_eq!(recv(&mut guest).unwrap(), [tag; LEN]));
            assert!(matches!(recv(&mut guest), Err(Error::Disconnected { .. })));
        },
    );
}

#[test]
fn requests_and_answers_wake_an_armed_side() {
    model(
        |mut host| {
            for tag in [1, 3] {
                send(&mut host, tag, SMALL);
                assert_eq!(recv(&mut host).unwrap(), [tag + 1; SMALL]);
            }
        },
        |mut guest| {
            for tag in [1, 3] {
                assert_eq!(recv(&mut guest).unwrap(), [tag; SMALL]);
                send(&mut guest, tag + 1, SMALL);
            }
        },
    );
}

#[test]
fn room_in_the_ring_and_the_peers_end_wake_an_armed_side() {
    full_channel::<4, MAX_INLINE_RECORD>();
}

#[test]
fn a_free_buffer_wakes_an_armed_sender() {
    full_channel::<3, MEDIUM>();
}
