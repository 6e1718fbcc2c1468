//! The signal that carries a piece of a message, with no I/O.

use std::io;

use ipc_core::{Error, Result};
use ipc_transport_support::fragment::Piece;
use serde::{Serialize, Serializer};
use zbus::Message;
use zbus::message::Body;
use zbus::zvariant::{Signature, Type};

/// The most of a message that one signal carries.
pub(crate) const CAPACITY: usize = 256 << 10;
/// The part of a D-Bus header that gives the length of the rest.
pub(crate) const FIXED_HEADER: usize = 16;
/// More than a signal adds to the bytes that it carries.
const OVERHEAD: usize = 512;

/// The last byte of a signal whose piece counts.
pub(crate) const COMMIT: u8 = 1;
/// The last byte of a signal whose send was given up.
pub(crate) const VOID: u8 = 0;

/// Bytes that are serialised with one copy. A plain slice would go through serde one by one.
struct ByteArray<'a>(&'a [u8]);

impl Serialize for ByteArray<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

impl Type for ByteArray<'_> {
    const SIGNATURE: &'static Signature = <[u8]>::SIGNATURE;
}

pub(crate) fn encode(piece: Piece, bytes: &[u8]) -> Result<Message> {
    Message::signal("/", "ipc.Transport", "Piece")
        .and_then(|signal| signal.build(&(piece.total, piece.offset, ByteArray(bytes), COMMIT)))
        .map_err(|cause| Error::io("build a D-Bus signal", io::Error::other(cause)))
}

/// The piece in a signal's body, or `None` if it is void.
pub(crate) fn decode(body: &Body) -> Result<Option<(Piece, &[u8])>> {
    match body.deserialize::<(u32, u32, &[u8], u8)>().map_err(malformed)? {
        (total, offset, bytes, COMMIT) => Ok(Some((Piece { total, offset }, bytes))),
        (.., VOID) => Ok(None),
        (.., mark) => Err(malformed(format_args!("it ends in {mark}, not 0 or 1"))),
    }
}

/// The length of the D-Bus message that starts with `header`. zbus would allocate whatever is
/// announced, up to 128 MiB, so a length that no message within `limit` needs is refused here.
pub(crate) fn length(header: &[u8; FIXED_HEADER], limit: usize) -> Result<usize> {
    let decode = match header[0] {
        b'l' => u32::from_le_bytes,
        b'B' => u32::from_be_bytes,
        other => return Err(malformed(format_args!("it starts with the byte {other}"))),
    };
    let word = |at: usize| u64::from(decode(std::array::from_fn(|index| header[at + index])));
    let length = FIXED_HEADER as u64 + word(12).next_multiple_of(8) + word(4);
    let most = limit.min(CAPACITY) + OVERHEAD;
    if length > most as u64 {
        return Err(malformed(format_args!(
            "it announces {length} bytes, past the limit of {most}"
        )));
    }
    Ok(length as usize)
}

pub(crate) fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::protocol(format_args!("the peer sent a bad D-Bus message ({cause})"))
}
