//! How a connection behaves.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::Error;

/// How a call waits for a message, or for room to send one. Each side chooses its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Wait {
    /// Never sleeps: the lowest latency, for a whole core. Yields when it shares its CPU with the
    /// peer.
    Spin,
    /// Sleeps in the kernel at once.
    Block,
    /// Spins only when a message is likely: just after another, and when steady traffic makes the
    /// next one due. Otherwise it sleeps. [`Options::spin_limit`] bounds what that costs.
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
    spin_limit: Duration,
    capacity: Option<usize>,
    max_message: usize,
    connect_timeout: Duration,
    group: Option<u32>,
    trust_peer: bool,
    socket_buffer: Option<usize>,
    certificates: Option<PathBuf>,
    wait_for_listener: bool,
    at_is_abstract: bool,
    on_refusal: Option<Arc<RefusalHook>>,
}

type Report = dyn Fn(&Error) + Send + Sync;

struct RefusalHook(AssertUnwindSafe<Box<Report>>);

impl fmt::Debug for RefusalHook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            wait: Wait::default(),
            spin_limit: Duration::from_micros(100),
            capacity: None,
            max_message: 64 << 20,
            connect_timeout: Duration::from_secs(5),
            group: None,
            trust_peer: false,
            socket_buffer: None,
            certificates: None,
            wait_for_listener: false,
            at_is_abstract: false,
            on_refusal: None,
        }
    }
}

impl Options {
    /// The highest that [`Options::max_message`] goes: 1 GiB.
    pub const MESSAGE_CEILING: usize = crate::error::MESSAGE_CEILING;

    /// The [`Options::capacity`] of a connection on which neither side sets it: 4 MiB.
    pub const DEFAULT_CAPACITY: usize = 4 << 20;

    /// How this side waits. The default is [`Wait::Adaptive`].
    pub fn wait(mut self, wait: Wait) -> Self {
        self.wait = wait;
        self
    }

    /// The most that [`Wait::Adaptive`] spins for a message, on average: 100 µs by default, and at
    /// most a second. A higher limit catches less punctual messages awake. With zero it never spins.
    pub fn spin_limit(mut self, limit: Duration) -> Self {
        self.spin_limit = limit.min(Duration::from_secs(1));
        self
    }

    /// How many bytes of messages can wait in each direction of `shm_ring` before a send has to:
    /// [`Self::DEFAULT_CAPACITY`] by default, and at most [`Self::MESSAGE_CEILING`]. A message counts
    /// as at least 8 bytes. Three messages of any length, and about 60 KiB of short ones, always fit.
    ///
    /// The memory is taken when a burst needs it, and given back when the receiver is idle. One side
    /// can set this for both; if both do, the smaller counts. A peer that is not
    /// [trusted](Self::trust_peer) cannot raise it above the default.
    pub fn capacity(mut self, bytes: usize) -> Self {
        self.capacity = Some(bytes.min(Self::MESSAGE_CEILING));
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
    /// its owner alone. A client at an abstract name likewise accepts a listener of this group.
    pub fn group(mut self, gid: u32) -> Self {
        self.group = Some(gid);
        self
    }

    /// Trusts a peer that runs as another user than this process or root not to attack it.
    ///
    /// Without this, the calls that would lend memory which such a peer can write to make a copy,
    /// and a transport that cannot defend itself gives [`Error::PermissionDenied`]. It admits
    /// nobody: [`Options::group`] does that.
    pub fn trust_peer(mut self, trust: bool) -> Self {
        self.trust_peer = trust;
        self
    }

    /// Asks for kernel socket or pipe buffers of this many bytes, in place of the size that the
    /// transport would choose. A transport raises a size that is too small for it, and the kernel
    /// may grant less. Messages of any length still pass.
    pub fn socket_buffer(mut self, bytes: usize) -> Self {
        self.socket_buffer = Some(bytes);
        self
    }

    /// The folder with the certificates of a transport that uses TLS. Its docs name the files.
    pub fn certificates(mut self, folder: impl Into<PathBuf>) -> Self {
        self.certificates = Some(folder.into());
        self
    }

    /// Makes `connect` try again while nobody listens, even if the path's folder is missing. It
    /// gives [`Error::NoListener`] only once [`Options::connect_timeout`] has passed, and any other
    /// error at once.
    pub fn wait_for_listener(mut self, wait: bool) -> Self {
        self.wait_for_listener = wait;
        self
    }

    /// Reads the address `@NAME` as a name in Linux's abstract namespace, as ZeroMQ and systemd do,
    /// and not as a file. An address that begins with a NUL byte is always such a name.
    pub fn at_is_abstract(mut self, is_abstract: bool) -> Self {
        self.at_is_abstract = is_abstract;
        self
    }

    /// Has a listener call `report` with the reason whenever `accept` refuses a client and goes on
    /// waiting: one that sends a wrong hello, one that stays silent while descriptors are short, or
    /// another user's at an abstract name. `report` runs inside `accept`, or on a publisher's thread, so
    /// keep it short.
    ///
    /// ```
    /// let options = ipc_core::Options::default().on_refusal(|why| eprintln!("refused: {why}"));
    /// ```
    pub fn on_refusal(mut self, report: impl Fn(&Error) + Send + Sync + 'static) -> Self {
        self.on_refusal = Some(Arc::new(RefusalHook(AssertUnwindSafe(Box::new(report)))));
        self
    }

    /// For a listener: passes `reason` to the function that [`Options::on_refusal`] set, if any.
    pub fn report_refusal(&self, reason: &Error) {
        if let Some(hook) = &self.on_refusal {
            (hook.0.0)(reason);
        }
    }

    /// What [`Options::wait_for_listener`] set.
    pub fn get_wait_for_listener(&self) -> bool {
        self.wait_for_listener
    }

    /// What [`Options::at_is_abstract`] set.
    pub fn get_at_is_abstract(&self) -> bool {
        self.at_is_abstract
    }

    /// What [`Options::wait`] set.
    pub fn get_wait(&self) -> Wait {
        self.wait
    }

    /// What [`Options::spin_limit`] set.
    pub fn get_spin_limit(&self) -> Duration {
        self.spin_limit
    }

    /// What [`Options::capacity`] set.
    pub fn get_capacity(&self) -> Option<usize> {
        self.capacity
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

    /// What [`Options::trust_peer`] set.
    pub fn get_trust_peer(&self) -> bool {
        self.trust_peer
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
