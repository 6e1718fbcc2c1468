//! Messages that are read while they are being written.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{pair, views};
use crate::layout::PIECE;
use crate::pool::Buffer;
use crate::word::Word;
use crate::{Deadline, Error, ShmRing, Transport};

const LEN: usize = 40 * PIECE + 1;

/// Writes a message of sevens, and reports its first two pieces.
fn begin(sender: &mut ShmRing) -> Buffer {
    let half = &mut sender.halves_mut().sender;
    half.wait_for_route(LEN, Deadline::NOW).unwrap();
    let mut buffer = half.reserved.take().unwrap();
    buffer.bytes_mut(0..LEN).lend().fill(7);
    let progress = Word::new(LEN, Some(buffer.id())).progress(2 * PIECE);
    views(sender)[0].progress().store(progress.0, Relaxed);
    buffer
}

#[test]
fn a_timeout_in_a_message_loses_nothing() {
    let [mut host, mut guest] = pair(LEN);
    let (buffer, soon) = (begin(&mut host), || Deadline::after(Duration::from_millis(5)));
    let (mut shown, mut copy) = (Vec::new(), vec![1]);
    let outcome = guest.recv_pieces_by(soon(), |offset, piece| shown.push((offset, piece.len())));
    assert!(matches!(outcome, Err(Error::TimedOut { .. })));
    assert_eq!(shown, [(0, 2 * PIECE)]);
    assert!(guest.recv_into_by(&mut copy, Deadline::NOW).is_err() && copy == [1]);
    assert!(guest.recv_into_by(&mut copy, soon()).is_err() && copy.is_empty());

    let mut buffer = Some(buffer);
    let outcome = guest.recv_pieces(|offset, piece| {
        assert_eq!(offset, copy.len());
        copy.extend_from_slice(piece);
        if buffer.is_some() {
            views(&host)[0].progress().store(0, Relaxed);
            let half = &mut host.halves_mut().sender;
            half.reserved = buffer.take();
            half.publish(crate::sender::Route::Reserved, LEN, 0).unwrap();
        }
    });
    assert!(outcome.unwrap() == LEN && copy == [7; LEN]);
}

#[test]
fn the_beginning_of_a_dead_senders_message_is_shown_only_once() {
    let [mut host, mut guest] = pair(LEN);
    drop(begin(&mut host).pass_on());
    drop(host);
    for expected in [2 * PIECE, 0] {
        let mut shown = 0;
        let outcome = guest.recv_pieces(|_, piece| shown += piece.len());
        assert!(matches!(outcome, Err(Error::Disconnected { .. })));
        assert_eq!(shown, expected);
    }
    assert!(matches!(guest.recv(), Err(Error::Disconnected { .. })));
}
