//! When a queue is full.

use ipc_core::Options;

/// The bounds of a queue, which its maker sets for all members.
///
/// ```
/// use ipc_queue::{Limits, Options, Queue};
///
/// let options = Options::default();
/// let mut queue = Queue::with_limits(Limits::of(&options).messages(1), &options)?;
/// assert!(queue.try_send(b"one")?);
/// assert!(!queue.try_send(b"two")?);
/// # Ok::<(), ipc_queue::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Limits {
    pub(crate) messages: u64,
    pub(crate) bytes: u64,
    pub(crate) longest: u64,
}

impl Limits {
    /// No limits: only the machine's memory bounds the queue's size and a message's length.
    pub const NONE: Self = Self { messages: u64::MAX, bytes: u64::MAX, longest: 1 << 46 };

    /// Takes [`bytes`](Self::bytes) from [`Options::capacity`], and the longest message from
    /// [`Options::max_message`].
    pub fn of(options: &Options) -> Self {
        let bytes = options.get_capacity().unwrap_or(Options::DEFAULT_CAPACITY);
        Self { longest: options.get_max_message() as u64, ..Self::NONE.bytes(bytes) }
    }

    /// Makes a send block while the queue holds `count` messages or more. Zero counts as 1. Each
    /// uncommitted loan from `reserve` can take the queue one message past the limit.
    pub fn messages(self, count: usize) -> Self {
        Self { messages: count.max(1) as u64, ..self }
    }

    /// Makes a send block while the queue holds `bytes` bytes of messages or more. Zero counts as
    /// 1.
    ///
    /// The new message is not counted, so a message larger than the limit still gets through. An
    /// empty message counts as one byte.
    pub fn bytes(self, bytes: usize) -> Self {
        Self { bytes: bytes.max(1) as u64, ..self }
    }
}
