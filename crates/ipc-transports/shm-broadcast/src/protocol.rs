//! The protocol of broadcasts and topics, byte by byte, for whoever writes a peer. This module has
//! no code.
//!
//! A publisher writes each message once, to shared memory that its subscribers can only read. Each
//! subscriber also shares a small *page* with the publisher, which both can write to, and has one
//! Unix stream socket to it. The socket carries the handshake and wake-ups, and reports a death.
//! Messages are numbered from 1, so that 0 can mean none.
//!
//! # The handshake
//!
//! The subscriber connects and sends a *hello* that names `shm_broadcast`. The publisher sends its
//! own hello as the *answer*. `docs/wire-format.md` in the repository describes the hello. Numbers
//! in its `detail` field are little-endian.
//!
//! | Bytes of `detail` | From the subscriber |
//! |---|---|
//! | 0 | The version of this layout, which is 2. |
//! | 1 | Its [`Delivery`](crate::Delivery): 0 for `Every`, 1 for `Latest`, 2 for `Recent`. 3 asks for a [report](#reports) instead. |
//! | 2–5 | The count `n` of `Recent(n)`, from 1 to 1,000,000. |
//! | 6–9 | The stamp at which it will stop waiting for the answer. |
//! | 10–15 | Its id in a [topic](#a-topics-folder), or 0. |
//!
//! | Bytes of `detail` | In the answer |
//! |---|---|
//! | 0 | The version of this layout, which is 2. |
//! | 8–15 | The number of the subscriber's first message. |
//!
//! A *stamp* is a time in 32 bits, wrapping, in units of about a millisecond. It is a reading of
//! the coarse monotonic clock (`CLOCK_MONOTONIC_COARSE` on Linux): the seconds times 1,024, plus
//! the nanoseconds divided by 2²⁰.
//!
//! The answer comes with two file descriptors, in this order:
//!
//! 1. The publisher's memory. It is read-only, and on Linux it is a memfd that is sealed with
//!    `F_SEAL_FUTURE_WRITE` and against shrinking.
//! 2. The page for this subscriber.
//!
//! The publisher may be stopped, so a subscriber waits only 50 ms for the answer, and counts as
//! subscribed from then on. Where it starts depends on when it reads the answer:
//!
//! - If it was still waiting, it starts at the number in the answer, and stores that number as the
//!   `cursor` in its page.
//! - If it had stopped waiting, it starts at the `cursor` that the publisher has put in its page.
//!   That is the first message whose stamp is not before the one in the subscriber's hello.
//!
//! In a topic with retained messages, the publisher lowers both numbers to include those.
//!
//! ## Reports
//!
//! A client that asks for a report does not subscribe. The answer has no descriptors, and these
//! little-endian 64-bit words follow it until the end-of-file:
//!
//! 1. How many messages the publisher has sent.
//! 2. The size of its memory in bytes.
//! 3. Three words for each subscriber: its id in the topic, its *lag* (how many messages it is
//!    behind), and 1 if the publisher is waiting for it or else 0.
//!
//! # Layout
//!
//! Numbers in shared memory are unsigned and in the machine's byte order.
//!
//! ## The publisher's memory
//!
//! | Offset | Bytes | Contents |
//! |--:|--:|---|
//! | 0 | 8 | The number of the newest message. |
//! | 8 | 8 | Bits 0–31: the low half of that number. Bits 32–63: that message's stamp. It is stored just after the message is published. |
//! | 128 | 8 | `first_kept`: the first message that is sure to be intact. Earlier ones may be overwritten. |
//! | 256 | 4 | The CPU on which the publisher last ran, plus 1. |
//! | 260 | 4 | The [rest](#rests) that it asks for in microseconds, or 0. |
//! | 384 | 8 | The count of slots, which is a power of two, up to 2²¹. |
//! | 392 | 8 | The publisher's id. |
//! | 400 | 8 | How many forked children have taken the publisher over. Subscribers ignore it. |
//! | 408 | 8 | How many subscribers had been admitted when the last of those children was forked. Subscribers ignore it. |
//! | 4,096 | 128 each | The *slots*, which together are the *ring*. |
//! | after the slots | | The *pool*, which holds the messages that do not fit in a slot. |
//!
//! The file grows with the pool, so a subscriber checks the file's size before it reads further
//! than it has before.
//!
//! Message `n` has the slot whose index is `n` modulo the count of slots. A slot holds:
//!
//! | Offset | Bytes | Contents |
//! |--:|--:|---|
//! | 0 | 8 | The message's number. The publisher stores it last, with release ordering, which publishes the message. |
//! | 8 | 8 | Bits 0–30: the length. Bit 31: set if the message is in the pool. Bits 32–63: the stamp of the message before this one. |
//! | 16 | 112 | The message's bytes. If it is in the pool, the first 8 bytes are its offset from the start of the memory instead. |
//!
//! ## A subscriber's page
//!
//! The page has 896 bytes.
//!
//! | Offset | Bytes | Contents |
//! |--:|--:|---|
//! | 0 | 4 | The *status*. See the next table. |
//! | 128 | 4 | The publisher's [sleep flag](#waking), raised while it waits for this subscriber. |
//! | 256 | 4 | The subscriber's sleep flag, raised while it waits for a message. |
//! | 384 | 8 | `cursor`: the number of the subscriber's next message. |
//! | 512 | 5 × 8 | The *pins*. Each is the number of a message in the pool that the subscriber is holding, or 0. |
//! | 640 | 4 | The CPU on which the subscriber last began a long wait, plus 1. |
//! | 768 | 4 | Not 0 if another subscriber waits on that CPU too. The publisher writes it. |
//!
//! The CPU fields only tell a side when to yield instead of spinning. A peer may ignore them.
//!
//! | Mask in the status | Set by the publisher when |
//! |--:|---|
//! | 1 | *Ended*: it has sent its last message. The subscriber still takes those that are left. |
//! | 2 | *Dropped*: it has disconnected this subscriber, which must take no more messages. |
//! | 4 | *Moved*: it has [moved](#moving-to-new-memory) to new memory. The subscriber clears this bit. |
//!
//! An end-of-file on the socket with neither of the first two bits means that the publisher has
//! died.
//!
//! # Receiving a message
//!
//! Message `n` has been sent once the number in its slot is at least `n`. An `Every` subscriber
//! takes the message at its `cursor`. A `Latest` or `Recent` subscriber first skips the messages
//! before `first_kept`, and all but as many of the newest as it asked for. The subscriber then does
//! this:
//!
//! 1. It copies the slot.
//! 2. If the message is in the pool, it stores the message's number in a free pin, and executes a
//!    `SeqCst` fence. Otherwise an acquire fence is enough.
//! 3. It loads `first_kept`. If that is past the message, the copy may be damaged, so it clears the
//!    pin and starts again with a newer message. For an `Every` subscriber this is a protocol
//!    error, unless it has been dropped.
//! 4. It checks that it has not been dropped, and stores the next number in `cursor`.
//! 5. When it has finished with the message's bytes, it sets the pin to 0.
//!
//! Before the publisher reuses a slot or a part of the pool, it advances `first_kept`, executes a
//! `SeqCst` fence, and then reads the pins. It leaves the bytes of pinned messages alone. With a
//! fence on each side, either the publisher sees the pin, or the subscriber sees that it came too
//! late. The publisher never advances `first_kept` past the `cursor` of an `Every` subscriber, and
//! waits for that subscriber when it is a whole [backlog](crate::Limits) behind.
//!
//! A subscriber leaves by setting its sleep flag to 3, or by closing the socket. The publisher
//! honours its pins until the socket closes.
//!
//! # Waking
//!
//! A wake-up is a byte of value 1 on the socket, in either direction. The publisher wakes a
//! subscriber after it publishes a message. An `Every` subscriber wakes the publisher after it
//! stores `cursor`. Each does so only if the other's *sleep flag* asks for it:
//!
//! | Flag | Meaning |
//! |--:|---|
//! | 0 | Its owner is awake, or promised in its hello to spin and never sleep. |
//! | 1 | Its owner sleeps, or is about to. |
//! | 2 | The waker has changed the flag from 1, and writes the byte. If the system refuses the write, the waker puts 1 back and tries again later. |
//! | 3 | The subscriber has left. The flag never changes again. |
//!
//! ```text
//! sleeper                    waker
//! set the flag to 1          publish a message, or store the cursor
//! SeqCst fence               SeqCst fence
//! poll for work; if none,    if the flag changes from 1 to 2,
//!     read the socket            write a byte
//! set the flag to 0
//! ```
//!
//! If the sleeper's fence comes first, the waker sees the flag. If the waker's fence comes first,
//! the sleeper sees the work. So no wake-up is lost. These are the flags of `shm_ring`, except that
//! there is one socket and nobody sleeps on a futex.
//!
//! ## Rests
//!
//! Waking hundreds of subscribers for each message makes a publisher so slow that they all keep up,
//! go back to sleep and need waking again. So a publisher that sends again right after a long round
//! of wake-ups asks for a *rest*. That is a time of up to 10 ms for which a subscriber sleeps on a
//! timer before it raises its flag. Rests affect only how soon a message is seen.
//!
//! # Moving to new memory
//!
//! Linux cannot free parts of write-sealed memory. To shrink, a publisher therefore *moves*: it
//! copies the messages that it still keeps to a new file, and never writes to the old one again.
//! Messages keep their numbers, and subscribers keep their pages. The count of slots and the
//! offsets in the pool may change. For each subscriber, the publisher then does this:
//!
//! 1. It sends 64 bytes of value 2, as a warning that a descriptor follows. A plain read would
//!    close that descriptor. So a subscriber reads at most 64 bytes at a time, and uses `recvmsg`
//!    once it has seen a 2.
//! 2. It sends one byte of value 3, with the new file's descriptor attached.
//! 3. It sets the status bit *moved*.
//!
//! A subscriber takes no message while that bit is set. It clears the bit, reads the socket and
//! maps the new file. The old memory is freed once every subscriber has done so, which each does at
//! its next receive.
//!
//! A publisher moves to shrink within two seconds of having more than 2 MiB and at least twice what
//! it needs. It puts that off in three cases:
//!
//! - A subscriber is not trusted, and so could keep the old memory on purpose. A subscriber is
//!   *trusted* if it runs as the publisher's user or as root, or if the publisher has set
//!   `Options::trust_peer`.
//! - A subscriber has yet to follow the last move, and so would collect files in its socket.
//! - The process has forked, and the publisher has not been called since. The child's copy of the
//!   publisher could not follow a move.
//!
//! A publisher also moves, during one send, when a trusted `Recent(n)` subscriber needs a longer
//! ring. For an untrusted subscriber it keeps only as many messages as the ring has room for beside
//! the backlog, which is 1,024 by default.
//!
//! # A topic's folder
//!
//! A topic is a folder. Each *member*, which is a publisher or a subscriber, listens on a Unix
//! stream socket there:
//!
//! ```text
//! pub-PID-ID.sock                  a publisher
//! sub-PID-ID-DELIVERY.sock         a subscriber
//! sub-PID-ID-DELIVERY-spin.sock    a subscriber that never sleeps
//! ```
//!
//! - `PID` is the member's process id, in decimal.
//! - `ID` is its random id, which is not 0, as 12 lowercase hexadecimal digits.
//! - `DELIVERY` is `every`, `latest`, or the count `n` of `Recent(n)` in decimal.
//!
//! A member that declares a [type](crate::MessageType) makes a symbolic link before it listens. The
//! link has the socket's name, with `.type` in place of `.sock`. Its target is the type's size,
//! alignment and name, with a space between them, such as `24 8 Pose`.
//!
//! A new member first listens, and then connects to each member of the other role. So each
//! publisher meets each subscriber, whichever came first.
//!
//! - A new subscriber starts [the handshake](#the-handshake) with each publisher, and puts its `ID`
//!   in its hello.
//! - A new publisher sends its answer to each subscriber without waiting for a hello, since the
//!   socket's name tells all that it needs. The answer and its descriptors wait in the subscriber's
//!   queue of connections, even after the publisher has gone. The subscriber sends no hello, and
//!   starts at the `cursor` in its page.
//!
//! If each has connected to the other, the publisher recognises the subscriber's `ID`, keeps the
//! connection that it admitted first, and closes the other. The one that it closes is normally the
//! subscriber's.
