//! The protocol of `shm_ring`, byte by byte, for whoever writes a peer. This module has no code.
//!
//! The two sides of a connection map the same memory, and messages pass through it. Two Unix
//! sockets beside the memory wake a side that sleeps and report a death. A message takes one of
//! these routes, and any mix of routes delivers in order:
//!
//! - The *line* is one cache line that both directions share. It has a *slot* for each side, which
//!   holds one message of up to 24 bytes. It is used while the sides take turns.
//! - Each direction has a *ring* of 64 KiB, which is a queue of *records*, one for each message.
//!   Its *overflow* is a larger area that takes the records of a burst.
//! - Each side has 19 *buffers* for longer messages: 16 *medium* ones and 3 *large* ones. A message
//!   in a buffer is announced on the line or by a record.
//!
//! A simple peer can send in the ring alone, but must receive from every route.
//!
//! # Setting up
//!
//! The client connects to the listener's Unix stream socket, called the *first socket* below. The
//! client sends a *hello* that names `shm_ring`, and the listener answers with its own.
//! `docs/wire-format.md` in the repository describes the hello. Each hello has a limit on the
//! length of a message, and *the limit* below is the smaller of the two.
//!
//! The listener's hello comes with three file descriptors, in this order:
//!
//! 1. The *memory*, which carries the messages.
//! 2. The *page of flags*, which is a second piece of shared memory, used for waking.
//! 3. One end of a socket pair, called the *second socket*.
//!
//! On Linux the first two must be memfds that are sealed against resizing. Each side maps them and
//! closes their descriptors, so a connection holds two sockets and nothing with a name.
//!
//! The hello's `detail` field holds:
//!
//! | Bytes | Contents |
//! |---|---|
//! | 0 | The version of this layout, which is 2. A peer with another version is refused. |
//! | 1 | 1 if the hello states a capacity, and otherwise 0. |
//! | 4–7 | The capacity, little-endian. |
//!
//! The *capacity* is how many bytes of messages may wait in one direction. The client's hello
//! states the capacity that it would like. The listener's states the one that the memory is laid
//! out for.
//!
//! # Layout
//!
//! The side that accepted is side 0, and the client is side 1. Numbers in shared memory are
//! unsigned and in the machine's byte order, and all start at 0.
//!
//! ## The memory
//!
//! These are the places for what side `s` sends. [Messages](#messages) explains their use.
//!
//! | Offset | Size | Contents |
//! |---|--:|---|
//! | 32 × `s` | 32 B | Its slot in the line: a [word](#the-word), and then 24 bytes for a message. |
//! | 128 + 512 × `s` | 4 B | `head`: the total size of all the records and jumps that it has written, wrapping. |
//! | 256 + 512 × `s` | 4 B | `tail`: how many of those bytes the peer has given back, wrapping. The peer writes it. |
//! | 384 + 512 × `s` | 4 B | `in_use`: which of its buffers are held. See the next table. |
//! | 512 + 512 × `s` | 20 × 4 B | The *extents*: how many bytes of each of its 19 buffers, and then of its overflow, are backed by memory. Whoever holds a buffer or the overflow raises its extent before writing past it. |
//! | 1,152 + 256 × `s` | 8 B | `progress`: how much of a long message it has copied so far. See [Pieces](#pieces). |
//! | 1,280 + 256 × `s` | 4 B | `wanted`: not 0 while the peer asks for `progress`. The peer writes it. |
//! | 4 KiB + 64 KiB × `s` | 64 KiB | Its ring. |
//! | 192 KiB + `V` × `s` | `V` | Its overflow. |
//! | `B` + 320 KiB × `i` + 2 KiB | 256 KiB | Its medium buffer `i`, for `i` from 0 to 15. |
//! | `B` + 5 MiB + `L` × (`i` − 16) + 2 KiB | the limit | Its large buffer `i`, for `i` from 16 to 18. |
//!
//! - `V`, the size of an overflow, is 3 × `C` + 128 KiB, where `C` is the listener's capacity
//!   rounded up to a multiple of 64 KiB.
//! - `L`, the distance between large buffers, is the limit plus 2 KiB, rounded up to a multiple of
//!   64 KiB. If the limit is at most 256 KiB, `L` is 64 KiB and the large buffers are unused.
//! - `B`, where the buffers of side `s` begin, is 192 KiB + 2 × `V` + `s` × (5 MiB + 3 × `L`). The
//!   size of the whole memory is that formula with `s` = 2.
//!
//! Buffers start 2 KiB into a page because a copy between equal page offsets stalls the processor,
//! and allocators put large blocks near the start of a page.
//!
//! | Bits of `in_use` | Meaning |
//! |---|---|
//! | 0–18 | Bit `i` is set while either side holds buffer `i`. |
//! | 19 | The sender holds the overflow's lock. It may set this bit only while bit 20 is clear. |
//! | 20 | The receiver holds the overflow's lock. It may set this bit only while bit 19 is clear. |
//! | 24–27 | How many of the medium buffers hold [kept messages](#kept-messages). |
//! | 28–31 | How many of the large buffers hold kept messages. |
//!
//! ## The page of flags
//!
//! The page has 640 bytes. Each side has two *sleep flags* there, by which it asks to be
//! [woken](#waiting). Values have 32 bits, unless the table says otherwise.
//!
//! | Offset | Contents |
//! |---|---|
//! | 384 × `s` | The sleep flag of side `s` as a sender, which waits for room. |
//! | 256 − 128 × `s` | The sleep flag of side `s` as a receiver, which waits for a message. |
//! | a flag's offset + 4 | Not 0 while the flag's owner sleeps on the flag as a futex. |
//! | a flag's offset + 16 | 2 × (`c` + 1), where `c` is the CPU from which the flag's owner was last woken. The waker writes it, or may leave it at 0. |
//! | 264 − 128 × `s` | 64 bits: the *ending* of the direction in which side `s` receives. See [A shutdown](#a-shutdown). |
//! | 512 | The CPU word, which a peer may ignore. |
//!
//! The CPU word tells a side that it shares a CPU with its peer. When side `s` starts a long wait
//! on CPU `c`, it swaps 2 × (`c` + 1) + `s` into the word. If the old value is the peer's for the
//! same CPU, it yields instead of spinning.
//!
//! ## The word
//!
//! Each message has a 64-bit header, called its *word*. Bits that are not listed are 0.
//!
//! | Bits | Meaning |
//! |---|---|
//! | 0–31 | The length of the message. |
//! | 32–39 | Where its bytes are. 0: they follow the word. 64 + 32 × `s` + `i`: they are in buffer `i` of side `s`. |
//! | 40–55 | `acked_tail`: how many bytes of the other direction's records and jumps the sender has read, modulo 65,536. The sending half of a split connection sends 0. |
//! | 60 | Only in a record: the message has [file descriptors](#descriptors). |
//! | 61 | Always set, so that a message's word is never 0. |
//! | 62 | `sent`: how many messages the sender has put on the line, modulo 2. A message on the line counts itself. |
//! | 63 | `seen`: how many messages the sender has taken from the line, modulo 2. |
//!
//! A *jump* is a word that stands in place of a record and says where the next record is. Its bits
//! 32–39 are 1 for the ring or 2 for the overflow, its bits 0–31 are the offset in that area, and
//! all its other bits are 0. A jump counts as 8 bytes in `head` and `tail`.
//!
//! # Messages
//!
//! A sender *publishes* a message with one store of its word, with release ordering. The receiver
//! loads the word with acquire ordering.
//!
//! ## Records
//!
//! A record is either a word followed by the message's bytes, or a word alone that names one of the
//! sender's own buffers. The record's size is padded to a multiple of 8, or to a multiple of 64 if
//! 512 or more bytes follow the word. The first record lies at the start of the ring. Each later
//! one lies right after the one before, unless a jump stands there. Records never wrap around: the
//! sender jumps back instead.
//!
//! The sender keeps these rules:
//!
//! - It stores a zero word just past a record before it stores the record's own word. So the
//!   receiver can poll the place of the next word until that is not 0, and need not read `head`.
//! - A record leaves room for one more word in its area, which is the ring or the overflow.
//! - It stores a jump only after the record that the jump leads to.
//!
//! The receiver stores `tail` each time that it has finished with another 8 KiB. The sender may
//! then reuse the bytes before `tail`.
//!
//! ## The overflow
//!
//! The overflow takes the records that do not fit in the ring, until as many bytes as the capacity
//! are waiting. When the buffers have run out, it also takes a message of up to half the capacity
//! that would have gone in a buffer. While the sender writes in the overflow, it puts any message
//! under 64 KiB in a record.
//!
//! The sender cycles through only as much of the overflow as the waiting records need, but through
//! at least 2 MiB, so that a cache line has left the receiver's cache before it is rewritten. Each
//! lap starts at offset 56, which aligns the bytes of 64-byte-padded records to cache lines. The
//! sender returns to the ring once the receiver has given the overflow's memory back.
//!
//! The overflow's lock in `in_use` lets the receiver give that memory back safely. Neither side
//! blocks on the lock: each only tries it.
//!
//! - The sender holds the lock while it writes a jump into or out of the overflow, and while it
//!   writes a record that begins a *lease*. A lease is the 64 KiB from the start of that record.
//!   Within the lease, the sender then writes without the lock.
//! - So a receiver that holds the lock and finds no record to read knows that the sender can touch
//!   only the 64 KiB from the receiver's read position. It can give every other byte back to the
//!   system. It then sets the overflow's extent to 0, releases the lock and wakes the sender.
//!
//! ## The line
//!
//! To send on the line, a side writes the message to its slot or to a buffer, and then stores the
//! slot's word. It may do so at the start of the connection, and whenever the last message that it
//! received had a `seen` equal to its own `sent`, which shows that the peer has finished with the
//! slot. So each direction has at most one message on the line, and one bit is enough to count
//! them.
//!
//! A side has the *turn* if that last message's `acked_tail` also equals its own `head`, modulo
//! 65,536, so that none of its messages is in flight. This crate uses the line from its second turn
//! in a row, which keeps pipelines and bursts in the ring. The halves of a split connection never
//! send on the line.
//!
//! ## Order
//!
//! The receiver counts the messages that it has taken from the line, modulo 2, as its own `seen`.
//! To find the next message, it first loads the word of the peer's slot, and then the word at its
//! read position in the ring or the overflow.
//!
//! | It finds | The next message is |
//! |---|---|
//! | A record whose `sent` equals its own `seen` | That record. |
//! | A record whose `sent` differs | On the line, since it was sent before the record. The receiver loads the slot's word again, and takes that message. |
//! | No record, and a slot whose `sent` differs from its own `seen` | On the line. |
//! | Neither | Not there yet. |
//!
//! ## Buffers
//!
//! A sender takes a free buffer of its own by setting the buffer's `in_use` bit atomically. It
//! takes a medium one for up to 256 KiB, and otherwise a large one. Publishing the message passes
//! the buffer to the receiver. At its next call, the receiver either frees the buffer by clearing
//! the bit, or writes its answer in the buffer and so passes it back.
//!
//! - A side may answer in a buffer only if that buffer was announced on the line, and must announce
//!   the answer on the line too. So at most one large buffer is lent to the receiving program and
//!   one holds an unread answer, and a sender whose messages were all received finds the third
//!   free.
//! - Before a side sends a short answer to a long request, it frees the request's buffer. The next
//!   request then finds that buffer free, and still in the cache.
//! - A send that is abandoned frees its buffer, and any memory that it added to the buffer.
//!
//! A sender takes its first free buffer. But if the buffer that it took last is still held, it
//! takes the next free one after that. So occasional messages reuse one buffer, and a stream cycles
//! through them all. In a stream, a buffer then leaves the receiver's cache before it is rewritten,
//! which speeds up a stream of long messages between cores that are close together.
//!
//! ## Pieces
//!
//! Pieces let a receiver read the start of a long message while the sender still copies the rest.
//! They are optional for both sides.
//!
//! 1. The receiver sets `wanted`. This crate does so in `recv_pieces` and the blocking `recv_into`.
//! 2. A sender that copies 32 KiB or more to a buffer then stores `progress` after each *piece* of
//!    16 KiB. Bits 0–39 are those of the message's word, and the bits above count the pieces that
//!    are finished.
//! 3. The sender sets `progress` to 0, and then publishes the message as usual.
//!
//! The receiver loads `progress` first, and then polls for a message. If there is none, the pieces
//! belong to the next message. `send` reports pieces. `send_with` does not, since its caller may
//! write the bytes in any order.
//!
//! ## Kept messages
//!
//! `recv_owned` lets the program keep a message in its buffer past the next call. The receiver may
//! do so only if it can add the buffer to the count in its owner's `in_use`, where each side's
//! counts go up to 12 medium buffers and 2 large ones. Dropping the message clears the buffer's bit
//! and lowers the count in one atomic step.
//!
//! ## Descriptors
//!
//! A message can carry file descriptors if both hellos have the flag 4. The sender passes them on
//! the first socket, attached to a byte of value 1, before it publishes the message as a record
//! with bit 60 set. Before its first set of descriptors, it passes one spare descriptor attached to
//! a byte of value 3, which the receiver closes. That warns a receiver which uses plain reads to
//! change to `recvmsg`.
//!
//! # Waiting
//!
//! A wake-up is a byte of value 1 on a socket. A sender wakes the receiver on the first socket. A
//! receiver wakes the sender on the second socket, after it stores `tail`, frees a buffer or takes
//! descriptors. So each half of a connection reads a socket of its own. A side is woken only if its
//! sleep flag asks for that:
//!
//! | Flag | Meaning |
//! |--:|---|
//! | 0 | Its owner is awake, or promised in its hello to spin and never sleep. |
//! | 1 | Its owner sleeps, or is about to. |
//! | 2 | The waker has changed the flag from 1, and sends the wake-up. |
//! | 3 | Closed: its owner has closed its end, the end-of-file has been read, or either side has shut the connection down and set all four flags. The flag never changes again. |
//!
//! An end-of-file while the peer's flag is not 3 means that the peer has died.
//!
//! If the system refuses to write the byte, the waker changes the flag from 2 back to 1. It tries
//! again before its next send or long wait, and that call fails if the write is refused again.
//!
//! On Linux a blocking call first *dozes*: it sleeps on its flag as a futex, which is quicker to
//! wake than a socket. While it dozes, it sets the 32 bits after its flag. A waker that finds those
//! set wakes the futex instead of writing a byte. The peer's death does not end a futex wait, so
//! after 10 ms the sleeper moves to the socket. A simple peer need not doze, but must wake a peer
//! that does.
//!
//! ## Why no wake-up is lost
//!
//! ```text
//! sleeper                    waker
//! set the flag to 1          publish a message, or room
//! SeqCst fence               SeqCst fence
//! poll for work; if none,    if the flag changes from 1 to 2,
//!     read the socket            write a byte
//! set the flag to 0
//! ```
//!
//! If the sleeper's fence comes first, the waker sees the flag. If the waker's fence comes first,
//! the sleeper sees the work. The byte waits in the socket, so it does not matter whether the
//! sleeper has entered the kernel yet. A spare byte causes one needless wake-up and no harm.
//!
//! `send_batch` uses one fence for all the records that fit without waiting. Records for a peer
//! that spins need no fence. A message on the line always has one, because that makes the timing of
//! the pause in the next section steadier.
//!
//! ## Spinning
//!
//! A poll takes a cache line away from the peer, perhaps just as the peer is about to write to it.
//! So a spinning side pauses briefly before it polls, in two cases:
//!
//! - After it has sent on the line, it pauses for as long as answers have steadily taken.
//! - In a one-way stream, it pauses to let a batch of messages build up.
//!
//! This crate's `src/pace.rs` has the rules. They affect only speed.
//!
//! On an x86-64 processor with `prefetchw`, a side fetches the cache lines that it will write ready
//! for writing, which saves a second trip between the cores. The prefetching methods in
//! `src/region.rs` show which lines those are.
//!
//! ## Why a death is noticed
//!
//! The kernel closes a dead process's sockets, so the other side can read an end-of-file.
//!
//! - A side that sleeps reads it at once, or when its doze ends.
//! - A side that spins checks the socket every 2 ms.
//! - A `try_` call that finds nothing checks at the same interval, but by a cheaper clock that
//!   advances once per kernel tick (1 to 10 ms).
//!
//! In each case a receiver polls the memory once more before it reports `Disconnected`, so every
//! message that was published arrives. A sender that dies while it writes a message has sent
//! nothing, and holds no lock that the receiver waits for.
//!
//! A sender notices a close from the receiver's flag, which it reads before each message. It
//! notices a death when a wake-up fails, or by checking the socket every 40 ms. It times that check
//! by the cheaper clock, which a fast sender reads for only one message in 32. A recent answer from
//! the peer makes the check unnecessary.
//!
//! ## A shutdown
//!
//! A message can be published just as the connection is shut down. The two sides use the
//! direction's ending, in the page of flags, to agree on whether that message was delivered.
//!
//! A receiver that finds the end-of-file does this:
//!
//! 1. It sets its flag to 3, and executes a `SeqCst` fence.
//! 2. It loads the ending, and then polls for a message. If there is one, it takes it, and repeats
//!    this step at its next receive.
//! 3. If there is none, it *seals* the ending: with a compare-and-swap, it changes the value that
//!    it loaded to 2³² + its read position + its own `seen`. The read position is the count of
//!    bytes of records and jumps that it has read, modulo 2³².
//! 4. If the swap fails, the sender came first. The receiver polls again, and seals the ending only
//!    if it still finds nothing.
//!
//! The receiver takes no message after it has sealed the ending.
//!
//! A sender that finds the receiver's flag at 3 after publishing tries to change the ending from 0
//! to 1. If it can, its send succeeds. If the receiver has sealed the ending first, the send
//! succeeds only if the ending is 2³² + the sender's own `head` + its own `sent`, which shows that
//! the message was taken.
//!
//! # Memory use
//!
//! Only pages that were written take up memory. A buffer grows with one `MADV_POPULATE_WRITE`, so
//! that a shortage of memory is an error and not a signal.
//!
//! On Linux a fresh connection maps 224 KiB, in nine mappings. `mremap` enlarges them on first use:
//! by 5 MiB for a side's medium buffers, by `V` for each side's overflow, and by a message's length
//! for a large buffer. Other systems map everything at once, which is about six times the sum of
//! the limit and the capacity.
//!
//! A waiting receiver gives unused memory back to the system:
//!
//! - When the buffers have more than 64 KiB of memory, and none has carried more than 16 KiB for
//!   0.7 s, it empties the free buffers of both sides. It takes each one as a sender would,
//!   releases its pages, sets its extent to 0 and frees it. Then it wakes the peer. The receiving
//!   half of a split connection empties only the peer's buffers.
//! - It gives back the memory of the overflow that it reads after 0.7 s with no jump there.
//!
//! What remains is two pages, and 64 KiB for each direction's records.
//!
//! As long as any part of the memory is mapped, the system keeps all of it. So if a dropped
//! connection has more than twice as much memory as its kept messages need, those messages are
//! copied to private memory at the same addresses.
//!
//! # A bad peer
//!
//! Each word and `tail` is read once, and checked before it is used:
//!
//! - A length must fit the place that the word names, and the limit.
//! - A record or a jump must not pass the end of its area.
//! - A buffer must exist, and must not be one that this side holds.
//!
//! A failed check gives [`Error::Protocol`](crate::Error::Protocol). Every slice is also checked
//! against the bounds of its mapping.
//!
//! A bad peer can still withhold room. A *trusted* peer can also rewrite a message while that is
//! lent to the program. A peer is trusted if it runs as this process's user or as root, or if
//! `Options::trust_peer` is set. The messages of any other peer are copied before they are lent.
