//! Any pieces, taken both by copying and in place, against a plain vector.

#![no_main]

use ipc_core::Error;
use ipc_link::fragment::{Piece, Progress, Reassembler};

/// A header, perhaps, and the bytes after it.
type Packet<'a> = (Option<[u8; 8]>, &'a [u8]);

libfuzzer_sys::fuzz_target!(|input: (u16, Vec<Packet<'_>>)| {
    let limit = usize::from(input.0);
    let (mut copying, mut in_place) = (Reassembler::new(limit), Reassembler::new(limit));
    let (mut model, mut total) = (Vec::new(), 0);
    for (header, bytes) in input.1 {
        // With no header of its own, a piece follows on from the last.
        let next = Piece { total, offset: model.len() as u32 };
        let piece = header.map_or(next, Piece::from_bytes);
        // An idle receiver trims its buffer between any two pieces.
        if bytes.len() % 3 == 0 {
            copying.shrink();
            in_place.shrink();
        }
        in_place.spare(bytes.len()).unwrap().copy_from_slice(bytes);
        let outcomes = (copying.accept(piece, bytes), in_place.accept_spare(piece, bytes.len()));

        total = piece.total;
        model.truncate(piece.offset as usize);
        model.extend_from_slice(bytes);
        let fits = (piece.offset == 0 || piece == next)
            && (model.len()..=limit).contains(&(total as usize))
            && (total == 0 || !bytes.is_empty());
        match outcomes {
            (Err(Error::Protocol { .. }), Err(Error::Protocol { .. })) if !fits => return,
            (Ok(Progress::Partial), Ok(false)) if fits && model.len() < total as usize => {}
            (Ok(progress), Ok(true)) if fits && progress != Progress::Partial => {
                let copied = if progress == Progress::Whole { bytes } else { copying.message() };
                assert!(copied == model && in_place.message() == model);
                model.clear();
            }
            outcomes => panic!("{outcomes:?} for {piece:?}"),
        }
    }
});
