//! Any bytes as a stream of frames, cut anywhere, against a reader that has them all at once.

#![no_main]

use ipc_core::Error;
use ipc_link::stream::frame::Decoder;

/// The messages in `stream`, and whether something malformed follows them.
fn model(mut stream: &[u8], limit: usize) -> (Vec<Vec<u8>>, bool) {
    let mut messages = Vec::new();
    while let Some((header, rest)) = stream.split_first_chunk() {
        let len = u32::from_le_bytes(*header) as usize;
        match rest.get(len) {
            _ if len > limit => return (messages, true),
            None => break,
            Some(0) => {}
            Some(1) => messages.push(rest[..len].to_vec()),
            Some(_) => return (messages, true),
        }
        stream = &rest[len + 1..];
    }
    (messages, false)
}

type Input<'a> = (u8, [u16; 4], Vec<(u8, &'a [u8])>);

libfuzzer_sys::fuzz_target!(|input: Input<'_>| {
    let (limit, steps, parts) = input;
    // Small limits make the buffer small; runs of zeros let a short input outgrow a large one.
    let limit = usize::from(limit).pow(3) / 16;
    let mut stream = Vec::new();
    for (zeros, bytes) in parts.into_iter().take(16) {
        stream.extend_from_slice(bytes);
        stream.resize(stream.len() + usize::from(zeros).pow(2), 0);
    }

    let (mut decoder, mut rest, mut messages) =
        (Decoder::reading_ahead(limit.min(64 << 10), limit), &stream[..], Vec::new());
    let mut steps = steps.into_iter().map(|step| usize::from(step) + 1).cycle();
    let malformed = loop {
        match decoder.advance() {
            Ok(true) => messages.push(decoder.message().to_vec()),
            Ok(false) if rest.is_empty() => break false,
            Ok(false) => {
                // An idle receiver trims its buffer at any point of a frame.
                if rest.len() % 61 == 0 {
                    decoder.shrink();
                }
                let spare = decoder.spare().unwrap();
                assert!((1..limit + 128).contains(&spare.len()));
                let len = rest.len().min(spare.len()).min(steps.next().unwrap());
                spare[..len].copy_from_slice(&rest[..len]);
                decoder.filled(len);
                rest = &rest[len..];
            }
            Err(Error::Protocol { .. }) => break true,
            Err(other) => panic!("{other}"),
        }
    };
    assert!((messages, malformed) == model(&stream, limit));
});
