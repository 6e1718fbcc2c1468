use std::io::IoSlice;

use ipc_core::half::{RecvHalf, SendHalf};
use ipc_core::{Deadline, Error, Result};
use ipc_link::stream::frame::{Decoder, Encoder, OVERHEAD, Outgoing};
use ipc_link::stream::{ByteSink, ByteSource, Framed};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::{message, pattern, seeded};

/// Writes to a stream with room for `room` more bytes, and says whether all of it went.
fn write<const N: usize>(
    mut out: impl Outgoing<N>,
    stream: &mut Vec<u8>,
    room: &mut usize,
) -> bool {
    while *room > 0 {
        let before = stream.len();
        for part in out.parts() {
            let taken = part.len().min(*room);
            stream.extend_from_slice(&part[..taken]);
            *room -= taken;
        }
        assert!(stream.len() > before, "nothing to write");
        if out.advance(stream.len() - before) {
            return true;
        }
    }
    false
}

fn send((encoder, stream): &mut (Encoder, Vec<u8>), message: &[u8], mut room: usize) -> bool {
    write(encoder.begin(message), stream, &mut room)
}

/// The messages in `stream`, read at most `step` bytes at a time.
fn receive(mut stream: &[u8], step: usize, limit: usize) -> Result<Vec<Vec<u8>>> {
    let (mut decoder, mut messages) = (Decoder::reading_ahead(limit.min(1000), limit), Vec::new());
    loop {
        while decoder.advance()? {
            messages.push(decoder.message().to_vec());
        }
        if stream.is_empty() {
            return Ok(messages);
        }
        if stream.len() % 3 == 0 {
            decoder.shrink();
        }
        let spare = decoder.spare().unwrap();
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
    decoder.spare().unwrap()[..4].copy_from_slice(&(1u32 << 30).to_le_bytes());
    decoder.filled(4);
    assert!(!decoder.advance().unwrap());
    assert!(decoder.spare().unwrap().len() < 1 << 20);
}

/// A stream that counts its calls, and refuses a write once it has no more room.
#[derive(Default)]
struct Counted {
    bytes: Vec<u8>,
    room: usize,
    calls: usize,
}

impl ByteSink for Counted {
    fn write(&mut self, parts: &[IoSlice<'_>], _: Deadline) -> Result<usize> {
        let joined = Vec::from_iter(parts.iter().map(|part| &**part)).concat();
        let count = joined.len().min(self.room);
        self.bytes.extend_from_slice(&joined[..count]);
        (self.room, self.calls) = (self.room - count, self.calls + 1);
        if count == 0 { Err(Error::timed_out("room")) } else { Ok(count) }
    }
}

impl ByteSource for Counted {
    fn read(&mut self, buffer: &mut [u8], _: Deadline) -> Result<usize> {
        let count = buffer.len().min(self.bytes.len());
        buffer[..count].copy_from_slice(self.bytes.drain(..count).as_slice());
        self.calls += 1;
        Ok(count)
    }
}

fn counted(limit: usize) -> Framed<Counted, Counted> {
    Framed::new(Counted { room: usize::MAX, ..Counted::default() }, Counted::default(), limit)
}

#[test]
fn a_batch_of_small_messages_takes_one_write_and_one_read_however_low_the_limit() {
    let (mut link, message) = (counted(100), pattern(100));
    link.sender.send_batch(&[&message[..]; 64]).unwrap();
    link.receiver.source.bytes = link.sender.sink.bytes.clone();
    (0..64).for_each(|_| assert_eq!(link.receiver.recv_by(Deadline::NOW).unwrap(), message));
    assert_eq!((link.sender.sink.calls, link.receiver.source.calls), (1, 1));
}

#[test]
fn a_batch_is_on_the_wire_what_its_messages_are_one_by_one() {
    let sizes = [0, 5, 32_768, 32_769, 7, 300_000, 1].into_iter().chain([30_000; 9]).chain([0; 9]);
    let messages = Vec::from_iter(sizes.map(pattern));
    let (mut batched, mut single) = (counted(300_000), counted(300_000));
    batched.sender.send_batch(&Vec::from_iter(messages.iter().map(Vec::as_slice))).unwrap();
    messages.iter().for_each(|message| single.sender.send_by(message, Deadline::NOW).unwrap());
    assert!(batched.sender.sink.bytes == single.sender.sink.bytes);
    assert_eq!(batched.sender.sink.calls, 7);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_batch_that_is_given_up_delivers_its_first_messages_whole(
        batches in vec((vec(message(), 0..6), prop_oneof![0..8usize, 0..600usize]), 0..30),
    ) {
        let (mut link, mut delivered) = (counted(200), 0);
        for (messages, room) in batches {
            link.sender.sink.room = room;
            let outcome = link.sender.send_batch(&Vec::from_iter(messages.iter().map(Vec::as_slice)));
            let new = receive(&link.sender.sink.bytes, 64, 200).unwrap().split_off(delivered);
            prop_assert!(messages.starts_with(&new));
            prop_assert_eq!(outcome.is_ok(), new == messages);
            delivered += new.len();
        }
    }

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
