//! The header of every datagram after the handshake, with no I/O. The crate's docs have the layout.

use ipc_core::{Error, Result};
use ipc_link::fragment::Piece;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Data = 1,
    /// Data whose reader must answer with a credit.
    Asking = 2,
    Credit = 3,
    End = 4,
    /// The end of a sender that panicked.
    Abort = 5,
}

impl Kind {
    #[inline]
    pub(crate) fn is_end(self) -> bool {
        matches!(self, Self::End | Self::Abort)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header {
    pub(crate) kind: Kind,
    /// The charge of all data that was sent before this datagram.
    pub(crate) position: u64,
    /// The charge of all data that this datagram's sender has read.
    pub(crate) credit: u64,
    pub(crate) piece: Piece,
}

impl Header {
    pub(crate) const SIZE: usize = 32;

    /// The header of a datagram that has no piece.
    pub(crate) fn bare(kind: Kind, position: u64, credit: u64) -> Self {
        Self { kind, position, credit, piece: Piece::whole(0) }
    }

    #[inline]
    pub(crate) fn encode(&self) -> [u8; Self::SIZE] {
        let mut bytes = [0; Self::SIZE];
        bytes[..8].copy_from_slice(&(self.kind as u64).to_le_bytes());
        bytes[8..16].copy_from_slice(&self.position.to_le_bytes());
        bytes[16..24].copy_from_slice(&self.credit.to_le_bytes());
        bytes[24..].copy_from_slice(&self.piece.to_bytes());
        bytes
    }

    /// Reads the start of a datagram that is `len` bytes long in all.
    #[inline]
    pub(crate) fn decode(bytes: &[u8; Self::SIZE], len: usize) -> Result<Self> {
        let word = |at: usize| std::array::from_fn(|index| bytes[at + index]);
        let kind = match (u64::from_le_bytes(word(0)), len) {
            (1, Self::SIZE..) => Kind::Data,
            (2, Self::SIZE..) => Kind::Asking,
            (3, Self::SIZE) => Kind::Credit,
            (4, Self::SIZE) => Kind::End,
            (5, Self::SIZE) => Kind::Abort,
            (_, ..Self::SIZE) => {
                return Err(Error::protocol(format_args!(
                    "the peer sent a datagram of {len} bytes, too short for a header"
                )));
            }
            (kind, _) => {
                return Err(Error::protocol(format_args!(
                    "the peer sent a malformed datagram of kind {kind} and {len} bytes"
                )));
            }
        };
        Ok(Self {
            kind,
            position: u64::from_le_bytes(word(8)),
            credit: u64::from_le_bytes(word(16)),
            piece: Piece::from_bytes(word(24)),
        })
    }
}
