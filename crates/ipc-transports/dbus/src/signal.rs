//! The signal that carries a piece of a message, with no I/O.

use std::io;

use ipc_core::{Error, Result};
use ipc_link::fragment::Piece;
use serde::{Serialize, Serializer};
use zbus::Message;
use zbus::message::Body;
use zbus::zvariant::{Signature, Type};

/// The most of a message that one signal carries.
pub(crate) const CAPACITY: usize = 256 << 10;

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

/// Checks a header before zbus sees it. zbus would allocate whatever is announced, up to 128 MiB,
/// and panics on some malformed names.
#[derive(Debug)]
pub(crate) struct Screen {
    /// The header of a signal of ours, padding included.
    model: Vec<u8>,
    longest_body: usize,
}

impl Screen {
    /// For messages of at most `limit` bytes.
    pub(crate) fn new(limit: usize) -> Result<Self> {
        let empty = encode(Piece::whole(0), &[])?;
        let (bytes, overhead) = (empty.data(), empty.body().len());
        let model = bytes[..bytes.len() - overhead].to_vec();
        Ok(Self { model, longest_body: limit.min(CAPACITY) + overhead })
    }

    /// The length of the signal that `bytes` start with, once its header is all there.
    pub(crate) fn length(&self, bytes: &[u8]) -> Result<Option<usize>> {
        let Some(header) = bytes.get(..self.model.len()) else { return Ok(None) };
        // Between these lie the body's length and the serial number.
        if header[..4] != self.model[..4] || header[12..] != self.model[12..] {
            return Err(malformed("it is not the signal ipc.Transport.Piece"));
        }
        let body = u32::from_ne_bytes(std::array::from_fn(|index| header[4 + index])) as usize;
        if body > self.longest_body {
            let most = self.longest_body;
            return Err(malformed(format_args!(
                "it announces {body} bytes, past the limit of {most}"
            )));
        }
        Ok(Some(header.len() + body))
    }
}

pub(crate) fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::protocol(format_args!("the peer sent a bad D-Bus message ({cause})"))
}
