//! What a subscriber asks for, and what a publisher allows.

use std::fmt;

use ipc_core::{Error, Result};

/// Which of a publisher's messages a subscriber gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Delivery {
    /// Each message, once and in order. The publisher waits when this subscriber falls a whole
    /// [backlog](Limits::backlog) behind.
    Every,
    /// The newest message, skipping any older ones. If the subscriber has already had the newest, a
    /// receive waits for the next. The publisher never waits for this subscriber.
    Latest,
    /// The messages in order, but when more than this many are unread, the oldest are skipped. The
    /// count is from 1 to [`Limits::BACKLOG_CEILING`]. Messages are also skipped when the unread
    /// ones exceed [`Limits::backlog_bytes`]. The publisher never waits for this subscriber.
    ///
    /// For a subscriber that it does not [trust](crate::Publisher#untrusted-subscribers), a
    /// publisher does not enlarge its ring of messages. That subscriber's count is capped at what
    /// the ring has room for, which is 1,024 with the default [`Limits`].
    Recent(usize),
}

impl Delivery {
    /// How many messages may wait before the oldest is dropped, if any ever is.
    #[inline(always)]
    pub(crate) fn window(self) -> Option<u64> {
        match self {
            Self::Every => None,
            Self::Latest => Some(1),
            Self::Recent(count) => Some(count as u64),
        }
    }

    /// Fails for a `Recent` count that is out of range.
    pub(crate) fn check(self) -> Result<Self> {
        match self {
            Self::Recent(count) if !(1..=Limits::BACKLOG_CEILING).contains(&count) => {
                Err(Error::unsupported(format_args!(
                    "a subscriber cannot keep the {count} most recent messages; choose from 1 to {}",
                    Limits::BACKLOG_CEILING
                )))
            }
            _ => Ok(self),
        }
    }
}

/// `every`, `latest` or `recent(1024)`.
impl fmt::Display for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Every => f.write_str("every"),
            Self::Latest => f.write_str("latest"),
            Self::Recent(count) => write!(f, "recent({count})"),
        }
    }
}

/// The bounds on a publisher's memory and subscribers, for
/// [`Publisher::bind_with`](crate::Publisher::bind_with) and
/// [`Topic::limits`](crate::Topic::limits).
///
/// | Limit | Default | When it is reached |
/// |---|--:|---|
/// | [`max_subscribers`](Self::max_subscribers) | 256 | A new subscriber is refused. |
/// | [`backlog`](Self::backlog) | 1,024 messages | A send waits for the slowest [`Delivery::Every`] subscriber. |
/// | [`backlog_bytes`](Self::backlog_bytes) | 32 MiB | A send waits for the slowest [`Delivery::Every`] subscriber. One message of any length still passes. |
///
/// The memory in use holds the backlog, the messages that are [retained](crate::Topic::retain) or
/// kept for [`Delivery::Recent`], and up to five messages that each subscriber is holding.
/// Subscribers that keep up hold the same messages, so those count once.
/// [`Publisher::memory_size`](crate::Publisher::memory_size) says when unused memory is released.
///
/// # Examples
///
/// ```
/// use ipc_transport_shm_broadcast::Limits;
///
/// // A recorder may fall two seconds of 6 MB frames behind.
/// let limits = Limits::default().backlog(60).backlog_bytes(360 << 20).max_subscribers(4);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Limits {
    pub(crate) max_subscribers: usize,
    pub(crate) backlog: usize,
    pub(crate) backlog_bytes: usize,
    /// See [`Topic::retain`](crate::Topic::retain).
    pub(crate) retain: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_subscribers: 256, backlog: 1024, backlog_bytes: 32 << 20, retain: 0 }
    }
}

impl Limits {
    /// The largest value of [`Limits::backlog`], of [`Delivery::Recent`]'s count and of
    /// [`Topic::retain`](crate::Topic::retain).
    pub const BACKLOG_CEILING: usize = 1_000_000;

    /// How many subscribers there may be at once: 256 by default. Each takes a page of memory, and
    /// one of the publisher's file descriptors.
    pub fn max_subscribers(mut self, count: usize) -> Self {
        self.max_subscribers = count;
        self
    }

    /// A send waits while a [`Delivery::Every`] subscriber has this many messages unread: 1,024 by
    /// default, at least 1 and at most [`Self::BACKLOG_CEILING`]. Each takes up to 256 bytes.
    pub fn backlog(mut self, messages: usize) -> Self {
        self.backlog = messages.clamp(1, Self::BACKLOG_CEILING);
        self
    }

    /// A send waits while a [`Delivery::Every`] subscriber has this many bytes unread: 32 MiB by
    /// default, and at least 1. Messages of up to 112 bytes do not count, and one of any length
    /// still passes.
    pub fn backlog_bytes(mut self, bytes: usize) -> Self {
        self.backlog_bytes = bytes.max(1);
        self
    }

    /// The length of a ring that holds the backlog, and beside it the retained messages or the
    /// longest `window` of a subscriber.
    pub(crate) fn slots(self, window: u64) -> usize {
        (self.backlog + self.retain.max(window as usize).max(1)).next_power_of_two()
    }
}

/// The most slots that a ring can have.
pub(crate) const MOST_SLOTS: usize = (2 * Limits::BACKLOG_CEILING).next_power_of_two();
