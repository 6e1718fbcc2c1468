//! Numbered messages through a chosen call.

use std::thread;
use std::time::Duration;

use ipc_core::{Deadline, Error, Result};
use serde::{Deserialize, Serialize};

use crate::link::Link;
use crate::message::{self, Run};

/// The timeout of a call that is repeated until it succeeds.
const BRIEF: Duration = Duration::from_micros(300);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum SendCall {
    Copy,
    InPlace,
    /// The whole run in one `send_batch`.
    Batch,
    Trying,
    Impatient,
    /// Through `send_parts`, cut in unequal parts.
    Parts,
}

impl SendCall {
    pub(crate) const ALL: [Self; 6] =
        [Self::Copy, Self::InPlace, Self::Batch, Self::Trying, Self::Impatient, Self::Parts];

    pub(crate) fn send(self, link: &mut Link, run: &Run) -> Result<()> {
        let mut messages = run.messages().map(|(id, len)| message::new(id, len));
        match self {
            Self::Copy => messages.try_for_each(|bytes| link.send(&bytes)),
            Self::InPlace => run.messages().try_for_each(|(id, len)| {
                link.send_with(len, &mut |bytes| message::write(id, bytes))
            }),
            Self::Parts => messages.try_for_each(|bytes| {
                let (head, body) = bytes.split_at(bytes.len() / 3);
                link.send_parts(&[head, &[], body])
            }),
            Self::Batch => {
                let messages = Vec::from_iter(messages);
                link.send_batch(&Vec::from_iter(messages.iter().map(Vec::as_slice)))
            }
            Self::Trying => messages.try_for_each(|bytes| {
                persist(|| link.try_send(&bytes)?.then_some(()).ok_or(Error::timed_out("room")))
            }),
            Self::Impatient => {
                messages.try_for_each(|bytes| persist(|| link.send_timeout(&bytes, BRIEF)))
            }
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum RecvCall {
    Lent,
    Into,
    Pieces,
    Trying,
    ImpatientInto,
    ImpatientPieces,
    Owned,
    ImpatientOwned,
}

impl RecvCall {
    pub(crate) const ALL: [Self; 8] = [
        Self::Lent,
        Self::Into,
        Self::Pieces,
        Self::Trying,
        Self::ImpatientInto,
        Self::ImpatientPieces,
        Self::Owned,
        Self::ImpatientOwned,
    ];

    /// Panics unless the next message has this number and length.
    pub(crate) fn expect(self, link: &mut Link, id: u64, len: usize) -> Result<()> {
        let check = |bytes: &[u8]| message::check(id, len, bytes);
        let brief = || Deadline::after(BRIEF);
        match self {
            Self::Lent => link.recv().map(check),
            Self::Into => copied(|buffer| link.recv_into(buffer)).map(|bytes| check(&bytes)),
            Self::Pieces => joined(|each| link.recv_pieces(each)).map(|bytes| check(&bytes)),
            Self::Owned => link.recv_owned().map(|kept| check(&kept)),
            Self::ImpatientOwned => {
                persist(|| link.recv_owned_by(brief())).map(|kept| check(&kept))
            }
            Self::Trying => {
                persist(|| link.try_recv()?.map(check).ok_or(Error::timed_out("a message")))
            }
            Self::ImpatientInto => persist(|| copied(|buffer| link.recv_into_by(buffer, brief())))
                .map(|bytes| check(&bytes)),
            Self::ImpatientPieces => persist(|| joined(|each| link.recv_pieces_by(brief(), each)))
                .map(|bytes| check(&bytes)),
        }
    }

    pub(crate) fn expect_all(self, link: &mut Link, run: &Run) -> Result<()> {
        run.messages().try_for_each(|(id, len)| self.expect(link, id, len))
    }
}

/// Repeats `call` for as long as it times out.
fn persist<T>(mut call: impl FnMut() -> Result<T>) -> Result<T> {
    loop {
        match call() {
            Err(Error::TimedOut { .. }) => thread::yield_now(),
            outcome => return outcome,
        }
    }
}

/// The message that `receive` copies out. After an error, it must have left no part of one.
fn copied(receive: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<Vec<u8>> {
    const BEFORE: &[u8] = b"what the buffer held before";
    let mut buffer = BEFORE.to_vec();
    let outcome = receive(&mut buffer);
    let clean = outcome.is_ok() || buffer.is_empty() || buffer == BEFORE;
    assert!(clean, "{} bytes were left in the buffer after {outcome:?}", buffer.len());
    outcome.map(|()| buffer)
}

/// The message that `receive` shows in pieces, which must follow one another from offset 0.
pub(crate) fn joined(
    receive: impl FnOnce(&mut dyn FnMut(usize, &[u8])) -> Result<usize>,
) -> Result<Vec<u8>> {
    let (mut bytes, mut pieces) = (Vec::new(), 0);
    let len = receive(&mut |offset, piece| {
        assert_eq!(offset, bytes.len(), "the offset of piece {pieces}");
        bytes.extend_from_slice(piece);
        pieces += 1;
    })?;
    assert!(pieces > 0, "a message of {len} bytes was not shown");
    assert_eq!(len, bytes.len(), "the length that was returned, and the bytes that were shown");
    Ok(bytes)
}
