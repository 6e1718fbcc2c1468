//! What can go wrong.

use std::fmt::Display;
use std::io;
use std::process::ExitStatus;

/// No connection carries a longer message.
pub(crate) const MESSAGE_CEILING: usize = 1 << 30;

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
///
/// Match variants with `{ .. }`; transports build them with the constructors below.
///
/// ```
/// use ipc_core::Error;
///
/// let error = Error::check_size(9, 8).unwrap_err();
/// assert!(matches!(error, Error::TooLarge { size: 9, .. }));
/// assert_eq!(std::io::Error::from(error).kind(), std::io::ErrorKind::InvalidInput);
/// ```
///
/// # After an error
/// - After `TimedOut`, `TooLarge` or `Codec`, the connection still works.
/// - After `Io` for want of memory or file descriptors, or because the system refused a wake-up,
///   the connection still works and the call can be repeated.
/// - After `Disconnected` from a send, there may still be messages to receive. After `Disconnected`
///   from a receive, everything has been delivered.
/// - After `Protocol`, drop the connection.
///
/// # Limits of the host
/// Under each of these, a transport works or returns an error that names the cause and the remedy.
///
/// - `ulimit -f`: shared memory counts as a file, even where it is sparse. The listener of
///   `shm_ring` needs about six times `max_message` and `capacity` together. With less, `accept`
///   and `connect` fail, and there is no `SIGXFSZ`.
/// - `ulimit -v` or `mlockall`: a new `shm_ring` connection maps under 1 MiB, and more as messages
///   need it. With too little, `accept` or `connect` fails. A send or receive fails if there is no
///   memory for its message. But a failed allocation of under a megabyte or so, or one in serde's
///   decoding, aborts the process.
/// - `vm.max_map_count`: a `shm_ring` connection takes ten mappings, so about 6,500 fit the usual
///   limit.
/// - `ulimit -u`: `spawn` fails, and so does any call that starts a thread.
/// - The umask makes no difference.
/// - `TMPDIR`: only `spawn` and `quic` use it. An empty value means `/tmp`, and a missing or
///   read-only folder is an error.
/// - A listener that calls `setuid` goes on accepting. If it may no longer remove its socket file,
///   that stays, as it would after a crash.
/// - If another user's socket is at the path and this user may not remove it, `listen` returns
///   `PermissionDenied` and names the owner.
/// - Without `/proc`, a socket's whole path is limited to 107 bytes, and a publisher refuses
///   untrusted users.
/// - Without IPv6, a host name's IPv6 addresses are skipped, and connecting to `::1` returns
///   `NoListener`.
/// - A wrong clock matters only to the certificates that you give to `quic`.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The deadline passed. Nothing was lost and nothing was delivered.
    #[error("timed out waiting for {waiting_for}; {}", after_timeout(waiting_for))]
    #[non_exhaustive]
    TimedOut {
        /// What did not happen in time.
        waiting_for: &'static str,
    },
    /// The peer closed the connection or died, or a [`ShutdownHandle`](crate::ShutdownHandle) was
    /// used. A receive returns this only after it has delivered every message.
    #[error("{}; connect again to go on", ending(*.abrupt))]
    #[non_exhaustive]
    Disconnected {
        /// `true` if the connection is known not to have been closed cleanly: the peer died, the
        /// connection was reset, or it ended in the middle of a message. Most sockets and pipes
        /// cannot tell a death from a close, and report `false` for both.
        abrupt: bool,
    },
    /// The message is longer than the connection allows. It was not sent.
    #[error("a message of {size} bytes is past the limit of {limit}; {}", when_too_large(*.size))]
    #[non_exhaustive]
    TooLarge {
        /// The message's length in bytes.
        size: usize,
        /// The most that is allowed.
        limit: usize,
    },
    /// A live listener has the address.
    #[error("another listener is using {address}; stop it, or choose another address")]
    #[non_exhaustive]
    AddrInUse {
        /// The address that was asked for.
        address: String,
    },
    /// Nobody listens at the address.
    #[error("nobody is listening at {address}; start the listener first, or check the address")]
    #[non_exhaustive]
    NoListener {
        /// The address that was asked for.
        address: String,
    },
    /// This user may not use the address.
    #[error("permission denied for {address}; {advice}")]
    #[non_exhaustive]
    PermissionDenied {
        /// The address that was asked for.
        address: String,
        /// What to do about it.
        advice: String,
    },
    /// The address or endpoint cannot be used as it is written.
    #[error("cannot use the address {address}: {reason}")]
    #[non_exhaustive]
    InvalidAddress {
        /// The address that was asked for.
        address: String,
        /// What is wrong, and what to do about it.
        reason: String,
    },
    /// The peer broke the protocol, or speaks another transport or version.
    #[error(
        "protocol error: {reason}; drop the connection, \
         and check that both sides use the same transport and version"
    )]
    #[non_exhaustive]
    Protocol {
        /// What the peer did.
        reason: String,
    },
    /// The transport, the build or the platform does not offer this.
    #[error("unsupported: {reason}")]
    #[non_exhaustive]
    Unsupported {
        /// What is missing, and what to use instead.
        reason: String,
    },
    /// A typed message could not be encoded or decoded. Only that message is affected.
    #[error("the message does not fit its type ({reason}); use one type and codec on both sides")]
    #[non_exhaustive]
    Codec {
        /// The codec's error message.
        reason: String,
    },
    /// The child ended before it connected.
    #[error("the child ended before it connected ({status}); it must call `connect_parent`")]
    #[non_exhaustive]
    ChildExited {
        /// How it ended.
        status: ExitStatus,
    },
    /// The operating system, or a wrapped library, returned an error.
    #[error("cannot {action}: {cause}{}", remedy(.cause))]
    #[non_exhaustive]
    Io {
        /// What was being done.
        action: String,
        /// The underlying error.
        cause: io::Error,
    },
}

impl Error {
    /// Makes an [`Error::TimedOut`]. `waiting_for` names what did not happen, such as
    /// `"a message"`.
    #[inline]
    pub fn timed_out(waiting_for: &'static str) -> Self {
        Self::TimedOut { waiting_for }
    }

    /// Makes an [`Error::Disconnected`] that is not `abrupt`.
    #[inline]
    pub fn disconnected() -> Self {
        Self::Disconnected { abrupt: false }
    }

    /// Makes an [`Error::Disconnected`] that is `abrupt`.
    #[inline]
    pub fn cut_off() -> Self {
        Self::Disconnected { abrupt: true }
    }

    /// Refuses a `size` past `limit` with [`Error::TooLarge`].
    #[inline]
    pub fn check_size(size: usize, limit: usize) -> Result<()> {
        if size > limit {
            return Err(Self::TooLarge { size, limit });
        }
        Ok(())
    }

    /// Refuses a batch with [`Error::TooLarge`] if any of its `messages` is past `limit`.
    #[inline]
    pub fn check_batch(messages: &[&[u8]], limit: usize) -> Result<()> {
        messages.iter().try_for_each(|message| Self::check_size(message.len(), limit))
    }

    /// Converts a receive's error for a byte stream: `Ok` (end of stream) if the peer closed
    /// cleanly, and otherwise an `io::Error`. An abrupt disconnect has the kind `ConnectionReset`.
    #[doc(hidden)]
    pub fn into_end_of_stream(self) -> io::Result<()> {
        match self {
            Self::Disconnected { abrupt: false } => Ok(()),
            Self::Disconnected { .. } => Err(io::Error::new(io::ErrorKind::ConnectionReset, self)),
            other => Err(other.into()),
        }
    }

    /// [`Error::Codec`].
    #[cold]
    pub fn codec(reason: impl Display) -> Self {
        Self::Codec { reason: reason.to_string() }
    }

    /// [`Error::InvalidAddress`].
    #[cold]
    pub fn invalid_address(address: impl Display, reason: impl Display) -> Self {
        Self::InvalidAddress { address: address.to_string(), reason: reason.to_string() }
    }

    /// [`Error::PermissionDenied`].
    #[cold]
    pub fn permission_denied(address: impl Display, advice: impl Display) -> Self {
        Self::PermissionDenied { address: address.to_string(), advice: advice.to_string() }
    }

    /// [`Error::Protocol`].
    #[cold]
    pub fn protocol(reason: impl Display) -> Self {
        Self::Protocol { reason: reason.to_string() }
    }

    /// [`Error::Unsupported`].
    #[cold]
    pub fn unsupported(reason: impl Display) -> Self {
        Self::Unsupported { reason: reason.to_string() }
    }

    /// [`Error::Unsupported`], from a transport that does not pass descriptors.
    #[cold]
    #[doc(hidden)]
    pub fn cannot_pass_fds() -> Self {
        Self::unsupported(
            "this transport cannot pass descriptors; use shm_ring, unix_stream or unix_datagram",
        )
    }

    /// [`Error::Unsupported`], from a transport that cannot take over a listening socket.
    #[cfg(unix)]
    #[cold]
    #[doc(hidden)]
    pub fn cannot_inherit(name: &str) -> Self {
        Self::unsupported(format_args!(
            "{name} cannot take over a listening socket; call `listen` with an address"
        ))
    }

    /// The error for a forked child that commits a loan which the parent may still drop.
    #[doc(hidden)]
    #[cold]
    pub fn inherited_loan() -> Self {
        Self::unsupported("this loan was reserved before a fork; drop it, and reserve another")
    }

    /// [`Error::Io`], from failing to allocate `bytes` for a message.
    #[cold]
    pub fn out_of_memory(bytes: usize) -> Self {
        Self::io(format_args!("get {bytes} bytes for a message"), io::ErrorKind::OutOfMemory)
    }

    /// [`Error::Io`], for a failed `action` such as `"map 4096 bytes"`. A broken pipe or a reset
    /// connection becomes [`Error::Disconnected`].
    #[cold]
    pub fn io(action: impl Display, cause: impl Into<io::Error>) -> Self {
        use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, NotConnected};
        let cause = cause.into();
        match cause.kind() {
            BrokenPipe | NotConnected => Self::disconnected(),
            ConnectionAborted | ConnectionReset => Self::cut_off(),
            _ => Self::Io { action: action.to_string(), cause },
        }
    }

    /// The error for failing to `action` (`"listen at"`, `"connect to"`) an address:
    /// [`Error::AddrInUse`], [`Error::NoListener`], [`Error::PermissionDenied`], or else what
    /// [`Error::io`] gives. A missing path is `NoListener` too, but for a listener it means that
    /// the folder is missing, and is [`Error::InvalidAddress`].
    #[cold]
    pub fn at_address(action: &str, address: impl Display, cause: impl Into<io::Error>) -> Self {
        let (address, cause) = (address.to_string(), cause.into());
        match cause.kind() {
            io::ErrorKind::AddrInUse => Self::AddrInUse { address },
            io::ErrorKind::NotFound if action.starts_with("listen") => {
                Self::invalid_address(address, "its folder does not exist; create it first")
            }
            io::ErrorKind::ConnectionRefused | io::ErrorKind::NotFound => {
                Self::NoListener { address }
            }
            io::ErrorKind::PermissionDenied => Self::permission_denied(
                address,
                "run as its owner, or have the listener admit your group with `Options::group`",
            ),
            _ => Self::io(format_args!("{action} {address}"), cause),
        }
    }
}

/// What a client waits for, in [`Error::TimedOut`].
#[doc(hidden)]
pub const ACCEPT: &str = "the listener to accept";

fn after_timeout(waiting_for: &str) -> &'static str {
    if waiting_for == ACCEPT {
        "its program has not called `accept`, so have it do that while this side connects, \
         or raise `Options::connect_timeout` if it is only slow"
    } else {
        "try again, or allow more time"
    }
}

fn when_too_large(size: usize) -> &'static str {
    if size > MESSAGE_CEILING {
        "send it in parts, since no message holds more than 1 GiB"
    } else {
        "send it in parts, or raise `Options::max_message` on both sides"
    }
}

fn ending(abrupt: bool) -> &'static str {
    if abrupt {
        "the peer died or the connection was cut off, so the peer may not have finished"
    } else {
        "the peer closed the connection or died, or this side shut down"
    }
}

/// Advice to append to an operating system error whose own text gives none.
fn remedy(cause: &io::Error) -> &'static str {
    const EMFILE: i32 = 24;
    const ETOOMANYREFS: i32 = if cfg!(target_os = "linux") { 109 } else { 59 };
    match (cause.raw_os_error(), cause.kind()) {
        _ if !cfg!(unix) => "",
        (Some(EMFILE | ETOOMANYREFS), _) => "; close some, or raise the limit with `ulimit -n`",
        (_, io::ErrorKind::FileTooLarge) => "; raise the limit on a file's size with `ulimit -f`",
        (_, io::ErrorKind::OutOfMemory) => {
            "; free some memory, or raise `ulimit -v` (after `mlockall`, `ulimit -l` too)"
        }
        // Calls that would block are retried, so here `EAGAIN` comes from a limit.
        (Some(_), io::ErrorKind::WouldBlock) => {
            "; raise the limit that was reached: `ulimit -u` for threads and processes, \
             `ulimit -l` after `mlockall`, or `ulimit -v` for address space"
        }
        _ => "",
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        use io::ErrorKind as Kind;
        let kind = match &error {
            Error::TimedOut { .. } => Kind::TimedOut,
            Error::Disconnected { .. } | Error::ChildExited { .. } => Kind::BrokenPipe,
            Error::TooLarge { .. } | Error::InvalidAddress { .. } => Kind::InvalidInput,
            Error::AddrInUse { .. } => Kind::AddrInUse,
            Error::NoListener { .. } => Kind::ConnectionRefused,
            Error::PermissionDenied { .. } => Kind::PermissionDenied,
            Error::Protocol { .. } | Error::Codec { .. } => Kind::InvalidData,
            Error::Unsupported { .. } => Kind::Unsupported,
            Error::Io { cause, .. } => cause.kind(),
        };
        Self::new(kind, error)
    }
}

/// Turns a timeout into `None`, for the `try_` calls.
#[inline]
pub fn unless_timed_out<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(Error::TimedOut { .. }) => Ok(None),
        Err(other) => Err(other),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_io_error_keeps_the_kind_and_the_words() {
        let error = io::Error::from(Error::check_size(9, 8).unwrap_err());
        assert_eq!(error.kind(), io::ErrorKind::InvalidInput);
        assert!(error.to_string().contains("9 bytes is past the limit of 8"));
    }

    #[test]
    #[cfg(unix)]
    fn running_out_of_descriptors_names_the_remedy() {
        let error = Error::io("accept a client", io::Error::from_raw_os_error(24));
        assert!(error.to_string().ends_with("`ulimit -n`"), "{error}");
    }

    #[test]
    fn a_missing_path_has_no_listener_or_no_folder() {
        let missing = |action| Error::at_address(action, "run/app.sock", io::ErrorKind::NotFound);
        assert!(matches!(missing("connect to"), Error::NoListener { .. }));
        assert!(matches!(missing("listen at"), Error::InvalidAddress { .. }));
    }

    #[test]
    fn a_broken_pipe_ends_a_stream_and_a_reset_fails_it() {
        let end = |kind| Error::io("receive", kind).into_end_of_stream().map_err(|it| it.kind());
        assert_eq!(end(io::ErrorKind::BrokenPipe), Ok(()));
        assert_eq!(end(io::ErrorKind::ConnectionReset), Err(io::ErrorKind::ConnectionReset));
    }

    #[test]
    fn a_remedy_is_one_that_can_help() {
        assert!(Error::timed_out(ACCEPT).to_string().contains("has not called `accept`"));
        assert!(!Error::check_size(2 << 30, 1 << 30).unwrap_err().to_string().contains("raise"));
    }
}
