//! The status report that a publisher sends to a client which only inspects it. It follows the
//! hello, as 64-bit words.

/// One subscriber of a [`Report`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Follower {
    /// Its id in the topic.
    pub(crate) member: u64,
    pub(crate) lag: u64,
    pub(crate) holds_up: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Report {
    pub(crate) sent: u64,
    pub(crate) memory_size: u64,
    pub(crate) followers: Vec<Follower>,
}

impl Report {
    /// The most bytes of a report that a client reads.
    pub(crate) const LONGEST: usize = 1 << 20;

    pub(crate) fn encode(&self) -> Vec<u8> {
        let each = self.followers.iter().flat_map(|it| [it.member, it.lag, it.holds_up.into()]);
        [self.sent, self.memory_size].into_iter().chain(each).flat_map(u64::to_le_bytes).collect()
    }

    /// A report that was cut short lacks its last subscribers.
    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        let words = bytes.chunks_exact(8).flat_map(<[u8; 8]>::try_from).map(u64::from_le_bytes);
        let words = Vec::from_iter(words);
        let (&[sent, memory_size], rest) = words.split_first_chunk()?;
        let each = |it: &[u64]| Follower { member: it[0], lag: it[1], holds_up: it[2] != 0 };
        Some(Self { sent, memory_size, followers: rest.chunks_exact(3).map(each).collect() })
    }
}
