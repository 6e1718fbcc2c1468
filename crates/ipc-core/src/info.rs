//! What a transport says about itself.

use crate::Wait;

/// What a transport's address looks like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AddressKind {
    /// A file path.
    Path,
    /// `HOST:PORT`. Listening on port 0 picks a free port.
    HostPort,
    /// `NAME:ADDRESS`, as an [`Endpoint`](crate::Endpoint) is written: the name picks the
    /// transport.
    Endpoint,
    /// No address: the transport only connects a parent to the child that it starts.
    None,
}

/// A transport's name, and where it differs from the delivery contract.
///
/// ```
/// use ipc_core::{AddressKind, Info, Wait};
///
/// const INFO: Info = Info::new("serial", "a serial line", AddressKind::Path).waits(&[Wait::Block]);
/// assert!(INFO.exceptions.is_empty());
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Info {
    /// The name in endpoints and on command lines, such as `shm_ring`. At most 32 bytes.
    pub name: &'static str,
    /// The mechanism, in a few words.
    pub mechanism: &'static str,
    /// What its address looks like.
    pub address: AddressKind,
    /// The wait modes that it offers. Any other gets [`Error::Unsupported`](crate::Error).
    pub waits: &'static [Wait],
    /// The transport's exceptions to [the delivery contract](crate): for each, the number of the
    /// point and one sentence that says how the transport differs.
    pub exceptions: &'static [(u8, &'static str)],
    /// Whether [`send_with`](crate::Transport::send_with) writes directly into the memory that the
    /// peer reads. If not, it uses a private buffer, and `send` is cheaper for bytes that you
    /// already have.
    pub in_place: bool,
    /// The longest message that `send_with` writes in place, if it does at all.
    pub in_place_limit: usize,
    /// Whether the transport implements [`arm`](crate::Transport::arm), and so works in a wait set
    /// and with tokio.
    pub pollable: bool,
    /// Whether the transport supports `send_with_fds` and `recv_with_fds`.
    pub passes_fds: bool,
    /// Whether `send_by` and `recv_by` are free of `pthread_cancel` cancellation points.
    #[doc(hidden)]
    pub never_cancelled: bool,
}

impl Info {
    /// A transport that offers every wait mode and keeps the whole contract.
    pub const fn new(name: &'static str, mechanism: &'static str, address: AddressKind) -> Self {
        Self {
            name,
            mechanism,
            address,
            waits: Wait::ALL,
            exceptions: &[],
            in_place: false,
            in_place_limit: 0,
            pollable: false,
            passes_fds: false,
            never_cancelled: false,
        }
    }

    /// Sets the wait modes that it offers.
    #[must_use]
    pub const fn waits(mut self, waits: &'static [Wait]) -> Self {
        self.waits = waits;
        self
    }

    /// Sets the transport's exceptions to the delivery contract.
    #[must_use]
    pub const fn exceptions(mut self, exceptions: &'static [(u8, &'static str)]) -> Self {
        self.exceptions = exceptions;
        self
    }

    /// Declares that `send_with` writes directly into the memory that the peer reads.
    #[must_use]
    pub const fn in_place(self) -> Self {
        self.in_place_up_to(usize::MAX)
    }

    /// Declares that `send_with` writes messages of at most `limit` bytes directly into the memory
    /// that the peer reads.
    #[must_use]
    pub const fn in_place_up_to(mut self, limit: usize) -> Self {
        (self.in_place, self.in_place_limit) = (true, limit);
        self
    }

    /// Declares that the transport implements [`arm`](crate::Transport::arm). The wait set and
    /// tokio need Unix, so this has no effect elsewhere.
    #[must_use]
    pub const fn pollable(mut self) -> Self {
        self.pollable = cfg!(unix);
        self
    }

    /// Declares that the transport supports `send_with_fds` and `recv_with_fds`. This has an effect
    /// only on Unix.
    #[must_use]
    pub const fn passes_fds(mut self) -> Self {
        self.passes_fds = cfg!(unix);
        self
    }

    /// Sets whether `send_by` and `recv_by` are free of `pthread_cancel` cancellation points.
    #[doc(hidden)]
    #[must_use]
    pub const fn never_cancelled(mut self, never_cancelled: bool) -> Self {
        self.never_cancelled = never_cancelled;
        self
    }
}
