use ipc_core::{Error, Result};
use ipc_transport_support::stream::frame::{Decoder, Encoder, OVERHEAD};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::{message, pattern, seeded};

/// Sends into a stream with room for `room` more bytes, and says whether all of it went.
fn send((encoder, stream): &mut (Encoder, Vec<u8>), message: &[u8], mut room: usize) -> bool {
    let mut sending = encoder.begin(message);
    while room > 0 {
        let before = stream.len();
        for part in sending.parts() {
            let taken = part.len().min(room);
            stream.extend_from_slice(&part[..taken]);
            room -= taken;
        }
        assert!(stream.len() > before, "nothing to write");
        if sending.advance(stream.len() - before) {
            return true;
        }
    }
    false
}

/// The messages in `stream`, read at most `step` bytes at a time.
fn receive(mut stream: &[u8], step: usize, limit: usize) -> Result<Vec<Vec<u8>>> {
    let (mut decoder, mut messages) = (Decoder::new(limit), Vec::new());
    loop {
        while decoder.advance()? {
            messages.push(decoder.message().to_vec());
        }
        if stream.is_empty() {
            return Ok(messages);
        }
        let spare = decoder.spare();
        assert!(!spare.is_empty(), "no room to read into");
        let (now, later) = stream.split_at(stream.len().min(step).min(spare.len()));
        spare[..now.len()].copy_from_slice(now);
        decoder.filled(now.len());
        stream = later;
    }
}

#[test]
fn a_frame_is_length_payload_and_mark() {
    let mut link = Default::default();
    assert!(send(&mut link, b"hi", usize::MAX) && send(&mut link, b"", usize::MAX));
    assert_eq!(link.1, b"\x02\0\0\0hi\x01\0\0\0\0\x01");
}

#[test]
fn a_send_abandoned_at_any_byte_is_padded_out_and_never_delivered() {
    for room in 1..3 + OVERHEAD {
        let mut link = Default::default();
        assert!(!send(&mut link, b"old", room));
        assert!(send(&mut link, b"next", usize::MAX));
        assert_eq!(link.1.len(), 3 + 4 + 2 * OVERHEAD);
        assert_eq!(receive(&link.1, 1, 4).unwrap(), [b"next"]);
    }
}

#[test]
fn a_retried_send_carries_on() {
    let (mut link, message) = (Default::default(), pattern(80));
    let failures = (0..1000).take_while(|_| !send(&mut link, &message, 1)).count();
    assert_eq!(failures + 1, 80 + OVERHEAD);
    assert_eq!(receive(&link.1, 7, 80).unwrap(), [message]);
}

#[test]
fn large_frames_and_their_padding_outgrow_the_first_buffer() {
    let sent = [3, 65_535, 65_536, 65_537, 0, 300_000, 65_600].map(pattern);
    let mut link = Default::default();
    for message in &sent {
        assert!(!send(&mut link, &[7; 200_000], 10));
        assert!(send(&mut link, message, usize::MAX));
    }
    for step in [4_093, 65_536, usize::MAX] {
        assert!(receive(&link.1, step, 300_000).unwrap() == sent, "reading {step} at a time");
    }
}

#[test]
fn a_length_past_the_limit_and_a_bad_mark_are_refused() {
    for stream in [&b"\x05\0\0\0"[..], b"\xff\xff\xff\xff", b"\x01\0\0\0x\x02"] {
        assert!(matches!(receive(stream, 1, 4), Err(Error::Protocol { .. })), "{stream:?}");
    }
}

#[test]
fn an_announced_length_reserves_nothing() {
    let mut decoder = Decoder::new(1 << 30);
    decoder.spare()[..4].copy_from_slice(&(1u32 << 30).to_le_bytes());
    decoder.filled(4);
    assert!(!decoder.advance().unwrap());
    assert!(decoder.spare().len() < 1 << 20);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn exactly_the_finished_sends_arrive(
        step in 1..400usize,
        sends in vec((message(), prop_oneof![0..8usize, 0..300usize]), 0..60),
    ) {
        let (mut link, mut sent) = (Default::default(), Vec::new());
        for (message, room) in sends {
            if send(&mut link, &message, room) {
                sent.push(message);
            }
        }
        prop_assert_eq!(receive(&link.1, step, 200).unwrap(), sent);
    }

    #[test]
    fn hostile_bytes_read_the_same_however_they_are_cut(
        stream in vec(prop_oneof![12 => Just(0), 2 => 1..4u8, 1 => any::<u8>()], 0..40),
        step in 1..9usize,
    ) {
        match (receive(&stream, step, 3), receive(&stream, usize::MAX, 3)) {
            (Ok(cut), Ok(whole)) => {
                prop_assert!(cut.iter().all(|message| message.len() <= 3));
                prop_assert_eq!(cut, whole);
            }
            (Err(Error::Protocol { .. }), Err(Error::Protocol { .. })) => {}
            outcomes => prop_assert!(false, "{:?}", outcomes),
        }
    }
}
