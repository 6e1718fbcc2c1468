//! Checks a message piece by piece, as `recv_pieces` shows it.

use crate::Fault;
use crate::series::{Series, difference};

/// The check of one message.
pub(crate) struct PieceCheck<'a> {
    due: &'a [u8],
    reads: bool,
    /// The bytes that have come so far.
    seen: usize,
    /// The first piece that was wrong or out of place: where it was due, its offset and its bytes.
    wrong: Option<(usize, usize, Vec<u8>)>,
}

impl<'a> PieceCheck<'a> {
    /// For the next message of `series`. Unless it `reads`, it checks only offsets and lengths.
    #[inline(always)]
    pub(crate) fn new(series: &'a mut Series, reads: bool) -> Self {
        Self { due: series.stamped_to(series.next_len()), reads, seen: 0, wrong: None }
    }

    #[inline(always)]
    pub(crate) fn piece(&mut self, offset: usize, piece: &[u8]) {
        let due = self.due.get(self.seen..self.seen + piece.len());
        if offset != self.seen || due.is_none_or(|due| self.reads && due != piece) {
            self.wrong.get_or_insert_with(|| (self.seen, offset, piece.to_vec()));
        }
        self.seen += piece.len();
    }

    /// The verdict, once the call has returned `len`.
    #[inline(always)]
    pub(crate) fn finish(self, len: usize) -> Result<(), Fault> {
        if self.wrong.is_none() && len == self.due.len() && len == self.seen {
            return Ok(());
        }
        Err(self.complaint(len))
    }

    #[cold]
    fn complaint(self, len: usize) -> Fault {
        let Self { due, seen, wrong, .. } = self;
        match wrong {
            Some((at, offset, _)) if at != offset => {
                Fault::Wrong(format!("a piece has the offset {offset} where {at} was due"))
            }
            _ if seen != len => {
                Fault::Wrong(format!("the pieces of a {len}-byte message have {seen} bytes"))
            }
            Some((_, offset, piece)) => difference(due, len, offset, &piece),
            None => difference(due, len, 0, &[]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(pieces: &[(usize, &[u8])], len: usize) -> Result<(), String> {
        let mut series = Series::requests(100);
        let mut check = PieceCheck::new(&mut series, true);
        pieces.iter().for_each(|&(offset, piece)| check.piece(offset, piece));
        check.finish(len).map_err(|fault| fault.to_string())
    }

    #[test]
    fn every_cut_passes_and_every_wrong_byte_is_named() {
        let good = Series::requests(100).stamped().to_vec();
        for cut in 0..=100 {
            assert_eq!(verdict(&[(0, &good[..cut]), (cut, &good[cut..])], 100), Ok(()));
        }
        for at in 0..100 {
            let mut bad = good.clone();
            bad[at] ^= 1;
            let complaint = verdict(&[(0, &bad[..50]), (50, &bad[50..])], 100).unwrap_err();
            assert!(complaint.contains(&format!("offset {at} of")), "{complaint}");
        }
    }

    #[test]
    fn pieces_that_are_missing_or_out_of_place_are_refused() {
        let good = Series::requests(100).stamped().to_vec();
        let (head, tail) = good.split_at(50);
        for (pieces, len, words) in [
            (&[(50, tail), (0, head)][..], 100, "offset 50 where 0"),
            (&[(0, head)], 100, "have 50 bytes"),
            (&[(0, head)], 50, "50 bytes where 100"),
            (&[(0, &good), (100, head)], 150, "150 bytes where 100"),
        ] {
            assert!(verdict(pieces, len).unwrap_err().contains(words), "{words}");
        }
    }
}
