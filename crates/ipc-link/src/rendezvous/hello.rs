//! The first 64 bytes in each direction, with no I/O. `docs/wire-format.md` has the layout.

use ipc_core::{Error, Info, Options, Result, Wait};

const VERSION: u16 = 1;
const NAME_SIZE: usize = 32;

const SPINS: u16 = 1;
const REFUSED: u16 = 2;
const TAKES_FDS: u16 = 4;
/// The number of the delivery contract's point "A bad peer gets an error".
const BAD_PEER: u8 = 7;

/// Sixteen bytes whose meaning is the transport's own.
pub type Detail = [u8; 16];

/// What one side tells the other before any message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hello {
    pub(super) transport: &'static str,
    max_message: u64,
    /// The side that sent this hello promises never to sleep, and so needs no wake-ups.
    pub(crate) spins: bool,
    /// The listener could not set the connection up. Its reason follows as text.
    pub(crate) refused: bool,
    /// This side takes descriptors with messages. In a peer's hello: both sides do.
    pub(crate) takes_fds: bool,
    /// This side's transport cannot defend itself against its peer. It is not on the wire.
    pub(crate) must_trust: bool,
    /// Bytes whose meaning each transport defines.
    pub detail: Detail,
}

impl Hello {
    /// The length of the encoded form.
    pub const SIZE: usize = 64;
    /// What the encoded form starts with.
    pub const MAGIC: [u8; 4] = *b"IPCT";

    /// This side's hello. Fails if the transport lacks the wait mode in `options`.
    pub fn new(info: &Info, options: &Options) -> Result<Self> {
        let (transport, wait) = (info.name, options.get_wait());
        if !info.waits.contains(&wait) {
            let offered: Vec<_> = info.waits.iter().map(|wait| wait.name()).collect();
            return Err(Error::unsupported(format_args!(
                "{transport} has no wait mode {wait}; use {}",
                offered.join(" or ")
            )));
        }
        if transport.len() > NAME_SIZE {
            return Err(Error::unsupported(format_args!(
                "the name {transport} is longer than {NAME_SIZE} bytes; shorten it"
            )));
        }
        let max_message = options.get_max_message() as u64;
        let (spins, takes_fds, detail) = (wait == Wait::Spin, info.passes_fds, Detail::default());
        let must_trust = info.exceptions.iter().any(|&(point, _)| point == BAD_PEER);
        Ok(Self { transport, max_message, spins, refused: false, takes_fds, must_trust, detail })
    }

    /// The bytes to send.
    pub fn encode(&self) -> [u8; Self::SIZE] {
        let flags = (u16::from(self.spins) * SPINS)
            | (u16::from(self.refused) * REFUSED)
            | (u16::from(self.takes_fds) * TAKES_FDS);
        let mut bytes = [0; Self::SIZE];
        bytes[..4].copy_from_slice(&Self::MAGIC);
        bytes[4..6].copy_from_slice(&VERSION.to_le_bytes());
        bytes[6..8].copy_from_slice(&flags.to_le_bytes());
        bytes[8..16].copy_from_slice(&self.max_message.to_le_bytes());
        bytes[16..16 + self.transport.len()].copy_from_slice(self.transport.as_bytes());
        bytes[48..].copy_from_slice(&self.detail);
        bytes
    }

    /// Reads the peer's hello from the bytes that have come so far: `None` if more must come, and
    /// an error as soon as they cannot be the counterpart of `self`.
    pub fn decode_peer(&self, received: &[u8]) -> Result<Option<Self>> {
        let ours = self.transport;
        if received.iter().zip(Self::MAGIC).any(|(&byte, magic)| byte != magic) {
            return Err(Error::protocol(format_args!(
                "this side speaks {ours} and the peer speaks something unknown, starting \"{}\"",
                received[..received.len().min(16)].escape_ascii()
            )));
        }
        let Some(bytes) = received.first_chunk::<{ Self::SIZE }>() else { return Ok(None) };
        let version = u16::from_le_bytes(field(bytes, 4));
        let flags = u16::from_le_bytes(field(bytes, 6));
        let name = bytes[16..48].split(|&byte| byte == 0).next().unwrap_or_default();
        if version != VERSION || name != ours.as_bytes() {
            return Err(Error::protocol(format_args!(
                "this side speaks {ours} version {VERSION} and the peer speaks {} version {version}",
                name.escape_ascii()
            )));
        }
        Ok(Some(Self {
            transport: ours,
            max_message: u64::from_le_bytes(field(bytes, 8)),
            spins: flags & SPINS != 0,
            refused: flags & REFUSED != 0,
            takes_fds: self.takes_fds && flags & TAKES_FDS != 0,
            must_trust: self.must_trust,
            detail: field(bytes, 48),
        }))
    }

    /// Call it on the peer's hello. Returns the smaller of the peer's message limit and that in
    /// `options`.
    pub fn agreed_limit(&self, options: &Options) -> usize {
        self.max_message.min(options.get_max_message() as u64) as usize
    }
}

fn field<const N: usize>(bytes: &[u8; Hello::SIZE], at: usize) -> [u8; N] {
    std::array::from_fn(|index| bytes[at + index])
}

#[cfg(test)]
mod tests {
    use ipc_core::AddressKind;

    use super::*;

    fn hello(name: &'static str, options: &Options) -> Hello {
        Hello::new(&Info::new(name, "", AddressKind::Path), options).unwrap()
    }

    #[test]
    fn the_smaller_limit_wins() {
        let (small, large) = (Options::default().max_message(9), Options::default());
        let theirs = hello("a", &large).decode_peer(&hello("a", &small).encode()).unwrap().unwrap();
        assert_eq!(theirs.agreed_limit(&large), 9);
        assert_eq!(hello("a", &large).agreed_limit(&small), 9);
    }

    #[test]
    fn a_mismatch_names_both_sides() {
        let options = Options::default();
        let mut bytes = hello("udp", &options).encode();
        bytes[4] = 7;
        let error = hello("shm_ring", &options).decode_peer(&bytes).unwrap_err().to_string();
        assert!(error.contains("shm_ring version 1") && error.contains("udp version 7"), "{error}");
    }

    #[test]
    fn garbage_is_refused_at_its_first_byte() {
        let ours = hello("a", &Options::default());
        assert!(matches!(ours.decode_peer(b"IP"), Ok(None)));
        assert!(matches!(ours.decode_peer(b"G"), Err(Error::Protocol { .. })));
    }
}
