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
    /// Busy-polls and never sleeps. This gives the lowest latency and takes a whole core. It yields
    /// when the peer runs on the same CPU.
    Spin,
    /// Sleeps in the kernel at once.
    Block,
    /// Spins only when a message is likely, and otherwise sleeps.
    ///
    /// A wait first spins for up to 50 µs, in case another message follows at once. If those spins
    /// keep finding nothing, later waits skip them.
    ///
    /// It also records when the last 32 messages arrived. If most of them came at regular times, it
    /// sleeps until just before the next one is due and spins until just after. A message wakes it
    /// from any sleep, so a wrong forecast costs only time. It stops forecasting when traffic is
    /// irregular or has ended, and when other work competes for its CPU.
    ///
    /// [`Options::spin_limit`] bounds the average time spent spinning per message.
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
    /// The largest value of [`Options::max_message`]: 1 GiB.
    pub const MESSAGE_CEILING: usize = crate::error::MESSAGE_CEILING;

    /// The [`Options::capacity`] of a connection on which neither side sets it: 4 MiB.
    pub const DEFAULT_CAPACITY: usize = 4 << 20;

    /// Sets how this side waits. The two sides need not agree. The default is [`Wait::Adaptive`].
    pub fn wait(mut self, wait: Wait) -> Self {
        self.wait = wait;
        self
    }

    /// Limits how long [`Wait::Adaptive`] spins per message, on average. The default is 100 µs, and
    /// the maximum is one second.
    ///
    /// With a higher limit, messages whose timing varies more still find the receiver awake. With
    /// zero, it never spins and acts as [`Wait::Block`].
    pub fn spin_limit(mut self, limit: Duration) -> Self {
        self.spin_limit = limit.min(Duration::from_secs(1));
        self
    }

    /// Sets how many bytes of messages `shm_ring` can queue in each direction before a send blocks.
    /// The default is [`Self::DEFAULT_CAPACITY`], and the maximum is [`Self::MESSAGE_CEILING`].
    ///
    /// A message counts as at least 8 bytes. Whatever the capacity, three messages of any length,
    /// and about 60 KiB of short ones, always fit.
    ///
    /// The memory is allocated when a burst needs it, and released once the receiver has waited in
    /// a receive for about a second. One side can set the capacity for both; if both set it, the
    /// smaller value applies. A peer that is not [trusted](Self::trust_peer) cannot raise it above
    /// the default.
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

    /// Lets members of the Unix group `gid` connect to a listener's path, which otherwise only its
    /// owner can do. A client that connects to an abstract name with this option also accepts a
    /// listener that belongs to the group.
    pub fn group(mut self, gid: u32) -> Self {
        self.group = Some(gid);
        self
    }

    /// Trusts the peer not to attack this process, even if it runs as a different user. A peer that
    /// runs as the same user or as root is always trusted.
    ///
    /// With an untrusted peer, calls return a private copy instead of memory that the peer can
    /// write to, and a transport that cannot protect itself fails with [`Error::PermissionDenied`].
    /// This option does not change who may connect: [`Options::group`] does that.
    pub fn trust_peer(mut self, trust: bool) -> Self {
        self.trust_peer = trust;
        self
    }

    /// Requests kernel socket or pipe buffers of this many bytes, instead of the transport's
    /// default size. Messages larger than the buffer still get through.
    ///
    /// The size is raised to at least 2 KiB for `unix_datagram`, 16 KiB for `udp`, 64 KiB for TCP
    /// and 128 KiB for QUIC. The kernel may grant less than was requested.
    pub fn socket_buffer(mut self, bytes: usize) -> Self {
        self.socket_buffer = Some(bytes);
        self
    }

    /// The folder with the certificates of a transport that uses TLS. That transport's
    /// documentation names the files.
    pub fn certificates(mut self, folder: impl Into<PathBuf>) -> Self {
        self.certificates = Some(folder.into());
        self
    }

    /// Makes `connect` retry while nobody listens or the path's folder is missing, so that a client
    /// can start before its server.
    ///
    /// It retries at least every 25 ms, and fails with [`Error::NoListener`] only once
    /// [`Options::connect_timeout`] has passed. Any other error is returned at once.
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

    /// Makes a listener call `report` with the reason each time `accept` refuses a client and keeps
    /// waiting.
    ///
    /// A client is refused if it sends a wrong hello (the first message of the handshake), stays
    /// silent while file descriptors are scarce, or connects to an abstract name as a user who is
    /// not admitted. `report` runs inside `accept`, or on a publisher's background thread, so keep
    /// it short.
    ///
    /// ```
    /// let options = ipc_core::Options::default().on_refusal(|why| eprintln!("refused: {why}"));
    /// ```
    pub fn on_refusal(mut self, report: impl Fn(&Error) + Send + Sync + 'static) -> Self {
        self.on_refusal = Some(Arc::new(RefusalHook(AssertUnwindSafe(Box::new(report)))));
        self
    }

    /// For implementers of a listener: passes `reason` to the function that [`Options::on_refusal`]
    /// set, if any.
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
