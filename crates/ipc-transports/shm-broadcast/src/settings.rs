//! What a subscriber asks for, and what a publisher allows.

/// Which messages a subscriber gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Delivery {
    /// Each message, once and in order. The publisher waits when this subscriber falls a whole
    /// [backlog](Limits::backlog) behind.
    Every,
    /// The newest message at the time of each receive. The publisher never waits for this
    /// subscriber.
    Latest,
}

/// The bounds on a publisher's memory, for [`Publisher::bind_with`](crate::Publisher::bind_with).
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
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_subscribers: 256, backlog: 1024, backlog_bytes: 32 << 20 }
    }
}

impl Limits {
    /// The highest that [`Limits::backlog`] goes.
    pub const BACKLOG_CEILING: usize = 1_000_000;

    /// How many subscribers there may be at once: 256 by default. Each takes a page of memory, and
    /// one of the publisher's descriptors.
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

    /// A send also waits while such a subscriber has this many bytes unread: 32 MiB by default, and
    /// at least 1. Messages of up to 112 bytes do not count, and one of any length still passes.
    pub fn backlog_bytes(mut self, bytes: usize) -> Self {
        self.backlog_bytes = bytes.max(1);
        self
    }

    /// The length of the ring. It has a slot to spare, for the newest message that was read.
    pub(crate) fn slots(self) -> usize {
        (self.backlog + 1).next_power_of_two()
    }
}
