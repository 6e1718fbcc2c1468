//! How a connection behaves.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// How a call waits for a message, or for room to send one. Each side chooses its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Wait {
    /// Never sleeps: the lowest latency, for a whole core. Yields when it shares its CPU with the
    /// peer.
    Spin,
    /// Sleeps in the kernel at once.
    Block,
    /// Spins for some tens of microseconds (longer after a large message) while that pays, then
    /// sleeps.
    #[default]
    Adaptive,
}

impl Wait {
    /// Every mode.
    pub const ALL: &'static [Self] = &[Self::Spin, Self::Block, Self::Adaptive];

    /// `"spin"`, `"block"` or `"adaptive"`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Spin => "spin",
            Self::Block => "block",
            Self::Adaptive => "adaptive",
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Settings for listening and connecting. A transport ignores those that do not apply to it.
///
/// ```
/// use ipc_core::{Options, Wait};
///
/// let options = Options::default().wait(Wait::Spin).max_message(1 << 20);
/// assert_eq!(options.get_max_message(), 1 << 20);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    wait: Wait,
    max_message: usize,
    connect_timeout: Duration,
    group: Option<u32>,
    socket_buffer: Option<usize>,
    certificates: Option<PathBuf>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            wait: Wait::default(),
            max_message: 64 << 20,
            connect_timeout: Duration::from_secs(5),
            group: None,
            socket_buffer: None,
            certificates: None,
        }
    }
}

impl Options {
    /// The highest that [`Options::max_message`] goes: 1 GiB.
    pub const MESSAGE_CEILING: usize = 1 << 30;

    /// How this side waits. The default is [`Wait::Adaptive`].
    pub fn wait(mut self, wait: Wait) -> Self {
        self.wait = wait;
        self
    }

    /// The longest message in bytes: 64 MiB by default, and at most [`Self::MESSAGE_CEILING`].
    /// A connection uses the smaller of the two sides' limits. The limit reserves no memory.
    pub fn max_message(mut self, bytes: usize) -> Self {
        self.max_message = bytes.min(Self::MESSAGE_CEILING);
        self
    }

    /// How long `connect` waits for the listener to `accept`, and `spawn` for the child to
    /// connect. The default is 5 s.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.connect_timeout = timeout;
        self
    }

    /// Lets the members of a Unix group connect to a listener's path, which is otherwise open to
    /// its owner alone.
    pub fn group(mut self, gid: u32) -> Self {
        self.group = Some(gid);
        self
    }

    /// Asks for kernel socket or pipe buffers of this many bytes, in place of the size that the
    /// transport would choose. The kernel may grant less; messages of any length still pass.
    pub fn socket_buffer(mut self, bytes: usize) -> Self {
        self.socket_buffer = Some(bytes);
        self
    }

    /// The folder with the certificates of a transport that uses TLS. Its docs name the files.
    pub fn certificates(mut self, folder: impl Into<PathBuf>) -> Self {
        self.certificates = Some(folder.into());
        self
    }

    /// What [`Options::wait`] set.
    pub fn get_wait(&self) -> Wait {
        self.wait
    }

    /// What [`Options::max_message`] set.
    pub fn get_max_message(&self) -> usize {
        self.max_message
    }

    /// What [`Options::connect_timeout`] set.
    pub fn get_connect_timeout(&self) -> Duration {
        self.connect_timeout
    }

    /// What [`Options::group`] set.
    pub fn get_group(&self) -> Option<u32> {
        self.group
    }

    /// What [`Options::socket_buffer`] set.
    pub fn get_socket_buffer(&self) -> Option<usize> {
        self.socket_buffer
    }

    /// What [`Options::certificates`] set.
    pub fn get_certificates(&self) -> Option<&Path> {
        self.certificates.as_deref()
    }
}
