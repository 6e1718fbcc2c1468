use ipc_core::{Deadline, Error, Result};
use ipc_link::fragment::{Fragmenter, Piece, Progress, Reassembler};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::{message, pattern, seeded};

type Packet = (Piece, Vec<u8>);

/// Sends into a channel with room for `room` more packets, and says whether all of it went.
fn send(
    (fragmenter, channel): &mut (Fragmenter, Vec<Packet>),
    message: &[u8],
    capacity: usize,
    mut room: usize,
) -> bool {
    let put = |piece: Piece, bytes: &[u8]| {
        assert!(bytes.len() <= capacity);
        room = room.checked_sub(1).ok_or(Error::timed_out("room"))?;
        channel.push((Piece::from_bytes(piece.to_bytes()), bytes.to_vec()));
        Ok(())
    };
    fragmenter.send(message, capacity, put).is_ok()
}

/// The messages in `packets`, which the copying and the in-place way must agree on.
fn receive(packets: &[Packet], limit: usize) -> Result<Vec<Vec<u8>>> {
    let (mut copying, mut in_place) = (Reassembler::new(limit), Reassembler::new(limit));
    let mut messages = Vec::new();
    for (piece, bytes) in packets {
        if bytes.len() % 2 == 0 {
            copying.shrink();
            in_place.shrink();
        }
        in_place.spare(bytes.len() + 3).unwrap()[..bytes.len()].copy_from_slice(bytes);
        let complete = in_place.accept_spare(*piece, bytes.len());
        let progress = copying.accept(*piece, bytes);
        assert_eq!(complete.is_ok(), progress.is_ok());
        let message = match progress? {
            Progress::Whole => Some(&bytes[..]),
            Progress::Complete => Some(copying.message()),
            Progress::Partial => None,
        };
        assert_eq!(complete?.then(|| in_place.message()), message);
        messages.extend(message.map(<[u8]>::to_vec));
    }
    Ok(messages)
}

fn packet(total: u32, offset: u32, len: usize) -> Packet {
    (Piece { total, offset }, pattern(len))
}

#[test]
fn a_piece_is_its_total_then_its_offset() {
    assert_eq!(Piece { total: 0x0201, offset: 3 }.to_bytes(), [1, 2, 0, 0, 3, 0, 0, 0]);
}

#[test]
fn a_message_takes_the_fewest_packets() {
    for (len, packets) in [(0, 1), (7, 1), (8, 1), (9, 2), (16, 2), (17, 3)] {
        let mut link = Default::default();
        assert!(send(&mut link, &pattern(len), 8, usize::MAX));
        assert_eq!(link.1.len(), packets);
        assert_eq!(receive(&link.1, len).unwrap(), [pattern(len)]);
    }
}

#[test]
fn a_retried_send_carries_on() {
    let (mut link, message) = (Default::default(), pattern(80));
    let failures = (0..100).take_while(|_| !send(&mut link, &message, 8, 1)).count();
    assert_eq!((failures, link.1.len()), (9, 10));
    assert_eq!(receive(&link.1, 80).unwrap(), [message]);
}

#[test]
fn an_abandoned_send_is_not_finished_by_a_lookalike() {
    let (mut link, mut message) = (Default::default(), pattern(80));
    assert!(!send(&mut link, &message, 8, 5));
    message[39] ^= 1;
    assert!(send(&mut link, &message, 8, usize::MAX));
    assert_eq!(receive(&link.1, 80).unwrap(), [message]);
}

#[test]
fn pieces_that_do_not_fit_together_are_refused() {
    let cases = [
        vec![packet(101, 0, 8)],
        vec![packet(u32::MAX, 0, 8)],
        vec![packet(4, 0, 5)],
        vec![packet(4, 0, 0)],
        vec![packet(16, 8, 8)],
        vec![packet(16, u32::MAX, 8)],
        vec![packet(24, 0, 8), packet(24, 16, 8)],
        vec![packet(24, 0, 8), packet(16, 8, 8)],
        vec![packet(12, 0, 8), packet(12, 8, 8)],
        vec![packet(16, 0, 8), packet(16, 8, 8), packet(16, 8, 8)],
    ];
    for packets in cases {
        assert!(matches!(receive(&packets, 100), Err(Error::Protocol { .. })), "{packets:?}");
    }
}

#[test]
fn gathering_resumes_after_a_timeout() {
    let mut reassembler = Reassembler::new(100);
    let mut script = [Some((0, b"ab")), None, Some((2, b"cd"))].into_iter();
    let mut read = |spare: &mut [u8]| {
        spare.fill(b'!');
        let (offset, bytes) = script.next().unwrap().ok_or(Error::timed_out("a packet"))?;
        spare[8..].copy_from_slice(bytes);
        Ok((Piece { total: 4, offset }, 2))
    };
    assert!(matches!(
        reassembler.gather::<8>(2, Deadline::NOW, &mut read),
        Err(Error::TimedOut { .. })
    ));
    assert_eq!(reassembler.gather::<8>(2, Deadline::NOW, &mut read).unwrap(), b"abcd");
}

#[test]
fn a_peer_that_finishes_nothing_cannot_outlast_a_deadline() {
    let mut reassembler = Reassembler::new(100);
    let outcome =
        reassembler.gather::<8>(2, Deadline::NOW, |_| Ok((Piece { total: 4, offset: 0 }, 2)));
    assert!(matches!(outcome, Err(Error::TimedOut { .. })));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn exactly_the_finished_sends_arrive(
        capacity in 1..50usize,
        sends in vec((message(), 0..12usize), 0..60),
    ) {
        let (mut link, mut sent) = (Default::default(), Vec::new());
        for (message, room) in sends {
            if send(&mut link, &message, capacity, room) {
                sent.push(message);
            }
        }
        prop_assert_eq!(receive(&link.1, 200).unwrap(), sent);
    }

    #[test]
    fn hostile_pieces_give_messages_within_the_limit_or_an_error(
        pieces in vec((0..7u32, prop_oneof![Just(0), 0..5u32], 0..4usize), 0..6),
    ) {
        let packets: Vec<_> = pieces.iter().map(|&(total, at, len)| packet(total, at, len)).collect();
        match receive(&packets, 5) {
            Ok(messages) => prop_assert!(messages.iter().all(|message| message.len() <= 5)),
            Err(error) => prop_assert!(matches!(error, Error::Protocol { .. }), "{}", error),
        }
    }
}
