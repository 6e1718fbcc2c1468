//! Where everything is in a queue's memory. Each constant is the offset of a 64-bit word, and a
//! word that names a node holds its offset, or 0 for none. A change needs a new [`VERSION`].
//!
//! ```text
//! 0        the settings, the lock, the line, the lists and the log
//! 4 KiB    the first nodes
//! 64 KiB   blocks and more nodes, in the order in which they were first needed
//! ```

/// What [`MAGIC`] holds. The lock's form depends on the C library and on the size of a pointer.
pub(crate) const VERSION: u64 = u64::from_le_bytes([
    b'I',
    b'P',
    b'C',
    b'Q',
    1,
    size_of::<usize>() as u8,
    cfg!(target_env = "gnu") as u8,
    0,
]);

/// The size of the header and of the smallest block, and the largest page size in use.
pub(crate) const UNIT: u64 = 64 << 10;
/// A block of class `n` has `UNIT << n` bytes.
pub(crate) const CLASSES: u64 = 31;
/// The longest message that is copied in and out during a turn.
pub(crate) const SHORT: usize = (16 << 10) - 16;

pub(crate) const MAGIC: u64 = 0;
pub(crate) const MOST_MESSAGES: u64 = 8;
pub(crate) const MOST_BYTES: u64 = 16;
pub(crate) const LONGEST: u64 = 24;
/// Not 0 once nothing more may be sent.
pub(crate) const FINISHED: u64 = 32;
/// Not 0 once a member has asked for the descriptor that shows whether a message waits.
pub(crate) const WATCHED: u64 = 40;
/// The CPU of the last send, and of the last receive, plus one.
pub(crate) const SENDER_CPU: u64 = 48;
pub(crate) const RECEIVER_CPU: u64 = 56;

/// A `pthread_mutex_t`.
pub(crate) const LOCK: u64 = 64;
const _: () = assert!(size_of::<libc::pthread_mutex_t>() <= 64);

/// How many messages have ever been sent, and taken.
pub(crate) const SENT: u64 = 128;
pub(crate) const TAKEN: u64 = 136;
/// The total length of the queued messages.
pub(crate) const BYTES: u64 = 144;
/// The block with the oldest record, and that record's place in it.
pub(crate) const HEAD: u64 = 152;
pub(crate) const HEAD_AT: u64 = 160;
/// The block for the next record, and that record's place in it.
pub(crate) const TAIL: u64 = 168;
pub(crate) const TAIL_AT: u64 = 176;
/// Whether the eventfd of [`WATCHED`] is readable: 0, 1, or anything else if a death has left it
/// unknown.
pub(crate) const RUNG: u64 = 184;

/// Three pairs of words: a futex, and how many may sleep on it.
pub(crate) const FOR_MESSAGE: u64 = 192;
pub(crate) const FOR_ROOM: u64 = 208;
pub(crate) const FOR_DONE: u64 = 224;
/// How many messages consumers have reported as done.
pub(crate) const DONE: u64 = 240;

/// The end of the allocated part of the file, and the offset of the next node.
pub(crate) const END: u64 = 256;
pub(crate) const NEXT_NODE: u64 = 264;
/// The list of blocks that a process holds, and the list of accounts.
pub(crate) const HELD: u64 = 272;
pub(crate) const ACCOUNTS: u64 = 280;
/// How much memory is behind the free blocks.
pub(crate) const WARM_BYTES: u64 = 288;
/// In milliseconds: when the holders were last checked, and since when [`SENT`] has been
/// [`QUIET_AT`].
pub(crate) const SWEPT: u64 = 296;
pub(crate) const QUIET_SINCE: u64 = 304;
pub(crate) const QUIET_AT: u64 = 312;
/// For each class, the list of free blocks that have memory behind them, and of those that have
/// none.
pub(crate) const WARM: u64 = 512;
pub(crate) const COLD: u64 = 768;

/// How many changes this turn has made. The offset and the old value of each follow.
pub(crate) const LOG: u64 = 1024;
pub(crate) const FIRST_NODE: u64 = 4096;

/// The words of a node, which describes a block or an account.
pub(crate) mod node {
    pub(crate) const SIZE: u64 = 64;

    pub(crate) const NEXT: u64 = 0;
    /// The offset of the word that points to this node, while the node is in the list of held
    /// blocks.
    pub(crate) const NAMED_AT: u64 = 8;
    /// A [`Process`](crate::process::Process).
    pub(crate) const OWNER: u64 = 16;

    /// Where the block is, its class, and how many of its bytes may have memory behind them.
    pub(crate) const START: u64 = 24;
    pub(crate) const CLASS: u64 = 32;
    pub(crate) const BACKED: u64 = 40;

    /// How many messages the account's owner has taken and not reported as done.
    pub(crate) const OPEN: u64 = 24;
    /// The number of the last message that the owner took, plus one.
    pub(crate) const LAST: u64 = 32;
}
