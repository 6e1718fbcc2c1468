//! When to poll for a message. Nothing here affects what is delivered, only how soon.
//!
//! Every poll takes a cache line away from the peer, who must fetch it back before it can write. So
//! a poll that comes too early delays the very message that it is waiting for. A side pauses first
//! in two cases, and otherwise polls at once: after a message on the line, for as long as the
//! answers steadily take, and in a one-way stream, to let a batch build up.

use std::sync::atomic::Ordering::Relaxed;

use ipc_wait::{StreamPause, pause};

use crate::region::Region;

/// The most pause instructions before a poll: up to a few microseconds.
const MOST_PAUSES: u16 = 64;
/// One pause instruction in the unit of `Pace::pauses`, which counts sixteenths.
const PAUSE: u16 = 16;
/// An answer that takes this many polls was not just missed: the peer took longer than before.
const LATE: u32 = 8;
/// An answer that takes this many polls is so slow that pausing gains nothing.
const SLOW: u32 = 48;
/// The longest answer that is fetched before it is known to be there. Beyond this, what a fetch
/// that comes too early costs the peer outweighs the gain.
const FETCH_EARLY: usize = 1 << 10;

/// How long to pause before polling for the answer to a message on the line.
#[derive(Debug, Default)]
pub(crate) struct ReplyPace {
    /// Messages of different sizes are answered at different speeds. The first class is for those
    /// in the line itself.
    classes: [Pace; 4],
    /// The class of the message that awaits its answer.
    due: Option<u8>,
}

impl ReplyPace {
    /// Notes a message in the line itself.
    #[inline(always)]
    pub(crate) fn expect_on_line(&mut self) {
        self.due = Some(0);
    }

    /// Notes a message of `len` bytes at `address`, which its answer is likely to overwrite.
    #[inline(always)]
    pub(crate) fn expect_at(&mut self, address: usize, len: usize) {
        let class = 1 + u8::from(len > 512) + u8::from(len > 2048);
        let pace = &mut self.classes[usize::from(class)];
        (pace.reply_at, pace.reply_len) =
            (address, if len <= FETCH_EARLY { len as u16 } else { 0 });
        self.due = Some(class);
    }

    /// Notes a message in the ring: the sides are not taking turns.
    #[inline(always)]
    pub(crate) fn expect_nothing(&mut self) {
        self.due = None;
    }

    /// The pace for this wait, if it is the first after a message on the line.
    #[inline(always)]
    pub(crate) fn take_due(&mut self) -> Option<&mut Pace> {
        self.due.take().map(|class| &mut self.classes[usize::from(class % 4)])
    }
}

/// How long to leave the shared line with the peer before polling for its answer.
///
/// If answers take a steady time, it settles where the first poll succeeds four times in five. The
/// line then crosses between the cores once for each message instead of twice. Late answers among
/// punctual ones show that their time varies, and shorten the pause: waiting for the slow answers
/// would leave the quick ones lying unseen.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Pace {
    pauses: u16,
    /// One bit for each of the last answers, the latest lowest: was it there at the first poll?
    punctual: u8,
    /// How many polls the last answer took. The next wait adjusts the pause to it, since that wait
    /// has time to spare.
    pub(crate) looks: u32,
    /// Where the answer is likely to be (0 for the line itself), and how much of it to fetch
    /// together with the line.
    reply_len: u16,
    reply_at: usize,
}

impl Pace {
    /// Whether either of the last two answers was there at the first poll. If so, a short answer's
    /// bytes are fetched early.
    #[inline(always)]
    fn expects_punctual(&self) -> bool {
        self.punctual & 0b11 != 0
    }

    /// Whether a late answer now shows that the peer's time varies. Just missing an answer in a
    /// buffer makes it late too, so for those only a run of misses shows it.
    #[inline(always)]
    fn lateness_tells(&self) -> bool {
        self.punctual != 0 && (self.reply_at == 0 || !self.expects_punctual())
    }

    /// Waits, and then fetches the answer's likely bytes. If the first poll finds the answer, they
    /// have crossed at the same time as the line, and not after it.
    #[inline(always)]
    pub(crate) fn hold_off(&mut self, region: &Region) {
        self.learn(self.looks);
        pause(self.pauses / PAUSE);
        if self.reply_len > 0 && self.expects_punctual() {
            region.prefetch_line();
            region.prefetch_bytes(self.reply_at, self.reply_len.into());
        }
    }

    /// Adjusts to an answer that took this many polls.
    #[inline(always)]
    fn learn(&mut self, looks: u32) {
        self.pauses = match looks {
            ..=1 => self.pauses.saturating_sub(1),
            SLOW.. => 0,
            _ if looks >= LATE && self.lateness_tells() => self.pauses.saturating_sub(PAUSE),
            _ => (self.pauses + 4).min(MOST_PAUSES * PAUSE),
        };
        self.punctual = self.punctual << 1 | u8::from(looks <= 1);
    }
}

/// How long to leave a sender alone once the ring is empty.
///
/// That pays only while the peer sends several messages between two of our waits and waits for none
/// of ours. The pause starts when both hold, and doubles with each wait. Sending ends it, so a
/// pipeline, in which the peer needs our answers to go on, is never held up. So does a pause of
/// full length that gathers only one message. A shorter one proves nothing, because a receiver that
/// is right behind the sender slows it down.
#[derive(Debug, Default)]
pub(crate) struct StreamPace {
    pause: StreamPause<MOST_PAUSES>,
    /// The ring's tail after the first message since the last wait, and our own ring's head at that
    /// wait.
    after_first: u32,
    own_head: u32,
}

impl StreamPace {
    /// Notes the tail after the message that ended a wait.
    #[inline(always)]
    pub(crate) fn took_first(&mut self, tail: u32) {
        self.after_first = tail;
    }

    /// Begins a wait, and says whether the messages flow as a stream.
    #[inline(always)]
    pub(crate) fn hold_off(&mut self, tail: u32, incoming: &Region) -> bool {
        let took_several = std::mem::replace(&mut self.after_first, tail) != tail;
        let is_stream = (took_several || self.pause.is_growing()) && !self.has_sent(incoming);
        self.pause.hold_off(is_stream)
    }

    /// Whether this side has sent a record since the last call. It reads the shared `head`, because
    /// the sending half may be on another thread.
    #[inline(always)]
    fn has_sent(&mut self, incoming: &Region) -> bool {
        let head = incoming.opposite_head().load(Relaxed);
        head != std::mem::replace(&mut self.own_head, head)
    }
}

/// How much of a message to fetch ready for writing its answer over it. That gains up to a tenth
/// on a short one; for a long one the processor's own prefetcher does as well.
#[inline(always)]
pub(crate) fn worth_fetching(len: usize) -> usize {
    if len <= 8 << 10 { len.min(2 << 10) } else { 0 }
}
