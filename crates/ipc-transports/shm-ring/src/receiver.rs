//! The receiving half: an [`Inbox`], the `Bell` (a sleep flag and a socket) that it waits on, and
//! the *trim*, which releases unused memory while the connection is idle.

use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ipc_core::half::RecvHalf;
use ipc_core::readiness::Hint;
use ipc_core::{Deadline, Error, Readiness, Result};
use ipc_link::trim::{Timer, Trim};
use ipc_link::{MESSAGE, PrivateCopy};
use ipc_sys::heap;

use crate::inbox::{Inbox, Message, Place};
use crate::layout::PIECE;
use crate::pace::{self, ReplyPace, StreamPace};
use crate::pieces::{Copier, Preview, Reader};
use crate::pool::{self, Buffer};
use crate::word::BufferId;
use crate::{Bell, kept};

/// The buffers are not trimmed while they have at most this much memory, so that occasional small
/// messages cost no page faults.
const KEEP: u64 = 64 << 10;

/// What a wait polls for besides a message: nothing, or the progress of a [`Preview`].
trait ExtraPoll {
    const PIECES: bool;

    fn poll(&mut self, inbox: &Inbox) -> bool;
}

impl ExtraPoll for () {
    const PIECES: bool = false;

    #[inline(always)]
    fn poll(&mut self, _: &Inbox) -> bool {
        false
    }
}

impl ExtraPoll for Preview {
    const PIECES: bool = true;

    #[inline(always)]
    fn poll(&mut self, inbox: &Inbox) -> bool {
        Preview::poll(self, &inbox.region)
    }
}

#[inline(always)]
fn poll(inbox: &mut Inbox, extra: &mut impl ExtraPoll) -> Option<()> {
    (extra.poll(inbox) | inbox.poll()).then_some(())
}

#[derive(Debug)]
pub(crate) struct RingReceiver {
    pub(crate) inbox: Inbox,
    pub(crate) bell: Bell,
    pub(crate) replies: ReplyPace,
    stream: StreamPace,
    /// Whether the sender has been asked to report its progress.
    wants_pieces: bool,
    /// When to trim. It is stopped after a trim, since any memory that is left is the peer's to
    /// trim.
    trim_timer: Timer,
    /// Whose buffers to trim. A split half leaves its own side's to the peer, since it could not
    /// wake its own sender.
    sides_to_trim: &'static [usize],
    /// The buffer and length of a kept message that came on the line, and so may be answered in it.
    pub(crate) kept: Option<(BufferId, usize)>,
    /// Set if we replied in a large request buffer, and the peer has not acknowledged that reply:
    /// the count of messages on the line that will acknowledge it.
    pub(crate) unacked_reply: Option<bool>,
    /// What is lent in place of shared memory, if the peer is not trusted.
    pub(crate) copy: Option<Box<PrivateCopy>>,
}

impl RingReceiver {
    pub(crate) fn new(inbox: Inbox, bell: Bell) -> Self {
        let (replies, stream, mut trim_timer): (_, _, Timer) = Default::default();
        trim_timer.restart();
        Self {
            inbox,
            bell,
            replies,
            stream,
            wants_pieces: false,
            trim_timer,
            sides_to_trim: &[0, 1],
            kept: None,
            unacked_reply: None,
            copy: None,
        }
    }

    /// Prepares this receiver for a split connection, whose sender may be on another thread.
    pub(crate) fn into_half(mut self) -> Self {
        self.give_back();
        self.inbox.cached_claim = None;
        self.sides_to_trim = if self.inbox.region.side() == 0 { &[0] } else { &[1] };
        self
    }

    /// Ends the loan of the last message.
    #[inline(always)]
    pub(crate) fn give_back(&mut self) {
        if self.inbox.owes() {
            self.inbox.give_back();
            self.bell.ring_or_owe();
        }
    }

    /// Spins briefly for the answer to a message on the line, and returns whether it found
    /// anything.
    #[inline(always)]
    fn spin_for_reply<A: ExtraPoll>(&mut self, deadline: Deadline, extra: &mut A) -> bool {
        self.want_pieces(A::PIECES);
        let Self { inbox, bell, replies, .. } = self;
        let Some(pace) = replies.take_due().filter(|_| bell.will_spin(deadline)) else {
            return false;
        };
        bell.note_use();
        pace.hold_off(&inbox.region);
        let mut looks = 0;
        let mut look = || {
            looks += 1;
            (extra.poll(inbox) | inbox.poll_to_reply()).then_some(())
        };
        let found = look().or_else(|| bell.spin(deadline, look));
        pace.looks = looks;
        found.is_some()
    }

    /// Polls once, and returns whether there is a message.
    #[inline(always)]
    fn look(&mut self) -> bool {
        self.bell.note_use();
        let found = !self.bell.has_ended() && self.inbox.poll();
        if found {
            self.woke();
        }
        found
    }

    /// Waits until the inbox has a message to take, or `extra` has found something.
    #[inline(always)]
    fn wait<A: ExtraPoll>(&mut self, deadline: Deadline, extra: &mut A) -> Result<()> {
        self.want_pieces(A::PIECES);
        let Self { inbox, bell, stream, .. } = self;
        bell.note_use();
        if !inbox.is_in_batch() {
            let held_off = bell.will_spin(deadline) && stream.hold_off(inbox.tail(), &inbox.region);
            inbox.set_batch(held_off);
        }
        inbox.start_run();
        if bell.has_ended()
            || poll(inbox, extra).or_else(|| bell.spin(deadline, || poll(inbox, extra))).is_none()
        {
            self.wait_long(deadline, extra).inspect_err(|_| self.close_short_cuts_if_ended())?;
        }
        self.woke();
        Ok(())
    }

    /// Disables the fast paths once the end has been reported, since no message may be taken after
    /// it.
    fn close_short_cuts_if_ended(&mut self) {
        if self.bell.has_ended() {
            self.inbox.end_run();
            self.replies.expect_nothing();
        }
    }

    #[inline(never)]
    fn wait_long(&mut self, deadline: Deadline, extra: &mut impl ExtraPoll) -> Result<()> {
        self.bell.reached(self.inbox.position());
        loop {
            let until = self.trim_if_due().map_or(deadline, |left| deadline.within(left));
            match self.bell.wait_long(until, MESSAGE, || poll(&mut self.inbox, extra)) {
                Err(Error::TimedOut { .. }) if until != deadline => {}
                outcome => return outcome,
            }
        }
    }

    /// Before a long wait: trims if that is due, and returns how soon to call again, if at all.
    fn trim_if_due(&mut self) -> Option<Duration> {
        let Self { trim_timer, inbox, sides_to_trim, .. } = self;
        if std::mem::take(&mut inbox.overflows_again) {
            trim_timer.restart();
        }
        let holds_much =
            || inbox.has_overflowed || pool::backed_bytes(&inbox.region, sides_to_trim) > KEEP;
        if trim_timer.is_stopped() || !(trim_timer.is_counting() || holds_much()) {
            return None;
        }
        trim_timer.check(|| ()).or_else(|| {
            self.trim();
            self.trim_timer.check(|| ())
        })
    }

    pub(crate) fn trim(&mut self) {
        self.inbox.cached_claim = None;
        pool::trim(&self.inbox.region, self.sides_to_trim, self.inbox.limit);
        self.trim_timer = Timer::default();
        if self.inbox.has_overflowed && !self.inbox.shrink() {
            self.trim_timer.restart();
        }
        self.bell.ring_or_owe();
    }

    /// Restarts a stopped trim timer after a wait that found a message, since the peer may have
    /// freed buffers that it held.
    #[inline(always)]
    fn woke(&mut self) {
        if self.trim_timer.is_stopped() {
            self.trim_timer.restart();
        }
    }

    /// Notes a message in a buffer, sent or received. Short ones do not put off a trim, so that a
    /// trickle of them does not keep a burst's memory.
    #[inline(always)]
    pub(crate) fn used_buffer(&mut self, len: usize) {
        if len > PIECE || self.trim_timer.is_stopped() {
            self.trim_timer.restart();
        }
    }

    /// Takes the message that a wait found.
    #[inline(never)]
    fn take(&mut self) -> Result<Message> {
        self.take_with(None)
    }

    /// Takes the message that a wait found. Its descriptors move to `fds`, or are closed.
    #[inline(always)]
    fn take_with(&mut self, fds: Option<&mut Vec<OwnedFd>>) -> Result<Message> {
        let has_fds = self.inbox.unflag_fds();
        if has_fds {
            self.bell.fetch_fds(fds.is_some())?;
        }
        let message = self.inbox.take()?;
        if has_fds {
            self.bell.take_fds(fds)?;
        }
        if message.place == Place::Buffer {
            self.took_buffer(message.len);
        }
        Ok(message)
    }

    /// Takes the message that a wait found, if it came on the line and needs no slow path.
    #[inline(always)]
    fn take_reply(&mut self) -> Option<Message> {
        if let Some(len) = self.inbox.take_small() {
            return Some(Message { place: Place::Line, len });
        }
        let len = self.inbox.take_reply_in_buffer()?;
        self.took_buffer(len);
        Some(Message { place: Place::Buffer, len })
    }

    #[inline(always)]
    fn took_buffer(&mut self, len: usize) {
        if let (Some(buffer), Some(_)) = (&self.inbox.held, self.inbox.reply_to_len) {
            self.inbox.region.prefetch_bytes(buffer.address(), pace::worth_fetching(len));
        }
        self.used_buffer(len);
    }

    /// `recv_by` for a receiver that expects no replies on the line.
    #[inline(always)]
    pub(crate) fn recv_record(&mut self, deadline: Deadline) -> Result<&[u8]> {
        if self.copy.is_some() {
            return self.lend_copy(None, deadline);
        }
        match self.inbox.take_from_run() {
            Some(message) => Ok(self.inbox.bytes(message).lend()),
            None => self.wait_and_lend(deadline),
        }
    }

    /// The slow path of a receive: waits for a message on any route, and lends it.
    #[inline(never)]
    fn wait_and_lend(&mut self, deadline: Deadline) -> Result<&[u8]> {
        self.give_back();
        self.wait(deadline, &mut ())?;
        let message = self.inbox.take_from_run().map_or_else(|| self.take(), Ok)?;
        self.stream.took_first(self.inbox.tail());
        Ok(self.inbox.bytes(message).lend())
    }

    /// Waits for any message and takes it, without the fast path for answers. `prepare` can refuse
    /// a message that is not in a run of records, which is then left for the next call.
    fn next(
        &mut self,
        fds: Option<&mut Vec<OwnedFd>>,
        deadline: Deadline,
        prepare: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Message> {
        if let Some(message) = self.inbox.take_from_run() {
            return Ok(message);
        }
        self.give_back();
        self.wait(deadline, &mut ())?;
        let message = match self.inbox.take_from_run() {
            Some(message) => message,
            None => prepare(self).and_then(|()| self.take_with(fds))?,
        };
        self.stream.took_first(self.inbox.tail());
        Ok(message)
    }

    /// Waits for a message on any route, and lends a private copy of it.
    #[cold]
    fn lend_copy(
        &mut self,
        mut fds: Option<&mut Vec<OwnedFd>>,
        deadline: Deadline,
    ) -> Result<&[u8]> {
        let Some(mut copy) = self.copy.as_mut().map(|copy| copy.take()) else { return Ok(&[]) };
        let outcome = copy.receive(deadline, |bytes, until| {
            let reserve = |this: &mut Self| heap::reserve(bytes, this.inbox.next_len());
            let message = self.next(fds.as_deref_mut(), until, reserve)?;
            self.inbox.bytes(message).copy_into(bytes)
        });
        let place = self.copy.as_deref_mut().map(|place| {
            *place = copy;
            place.bytes()
        });
        outcome.map(|()| place.unwrap_or_default())
    }

    #[inline(always)]
    fn want_pieces(&mut self, wanted: bool) {
        if self.wants_pieces != wanted {
            self.wants_pieces = wanted;
            self.inbox.region.progress_wanted().store(wanted.into(), Relaxed);
        }
    }

    /// Shows the next message to `reader`, from as early as the sender reports any progress.
    #[inline(always)]
    fn read(&mut self, deadline: Deadline, reader: &mut impl Reader) -> Result<usize> {
        if let Some(message) = self.inbox.take_from_run() {
            return reader.read(0, self.inbox.bytes(message)).map(|()| message.len);
        }
        self.give_back();
        let mut preview = Preview::new();
        // A call that cannot wait for the rest, or whose sender has died, shows no early pieces.
        if deadline == Deadline::NOW || self.bell.is_gone() {
            self.wait(deadline, &mut ())?;
        } else {
            loop {
                if !self.spin_for_reply(deadline, &mut preview) {
                    self.wait(deadline, &mut preview)?;
                }
                if self.inbox.has_message() {
                    break;
                }
                preview.show(&mut self.inbox, reader)?;
            }
        }
        self.read_rest(preview, reader)
    }

    /// Takes the message that a wait found, and shows `reader` what `preview` has not.
    #[inline(always)]
    fn read_rest(&mut self, preview: Preview, reader: &mut impl Reader) -> Result<usize> {
        reader.expect(self.inbox.next_len())?;
        let quick = self.take_reply().or_else(|| self.inbox.take_from_run());
        let message = quick.map_or_else(|| self.take(), Ok)?;
        self.stream.took_first(self.inbox.tail());
        preview.finish(&self.inbox, message, reader)?;
        // Nothing is lent, so the peer can have its buffer at once, unless an answer may use it.
        if self.inbox.reply_to_len.is_none() {
            self.give_back();
        }
        Ok(message.len)
    }
}

impl Drop for RingReceiver {
    fn drop(&mut self) {
        // In a forked child, the lent buffer is still the parent's.
        drop(self.inbox.held.take_if(|_| !self.bell.is_owned()).map(Buffer::pass_on));
    }
}

impl RecvHalf for RingReceiver {
    #[inline(always)]
    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        if self.copy.is_some() {
            return self.lend_copy(None, deadline);
        }
        if let Some(message) = self.inbox.take_from_run() {
            return Ok(self.inbox.bytes(message).lend());
        }
        self.give_back();
        if self.spin_for_reply(deadline, &mut ()) || deadline == Deadline::NOW && self.look() {
            if let Some(message) = self.take_reply() {
                return Ok(self.inbox.bytes(message).lend());
            }
        }
        self.wait_and_lend(deadline)
    }

    fn recv_into_by(&mut self, buffer: &mut Vec<u8>, deadline: Deadline) -> Result<()> {
        Copier::run(buffer, |copier| self.read(deadline, copier))
    }

    fn recv_pieces_by(
        &mut self,
        deadline: Deadline,
        mut each: &mut dyn FnMut(usize, &[u8]),
    ) -> Result<usize> {
        if self.copy.is_some() {
            let message = self.lend_copy(None, deadline)?;
            each(0, message);
            return Ok(message.len());
        }
        self.read(deadline, &mut each)
    }

    fn recv_owned_by(&mut self, deadline: Deadline) -> Result<ipc_core::Message> {
        let (mut bytes, mut counted) = (Vec::new(), None);
        let outcome = self.next(None, deadline, |Self { inbox, unacked_reply, copy, .. }| {
            let reply_waits = unacked_reply.is_some_and(|sent| inbox.next_word().seen() != sent);
            // A short message is quicker to copy.
            counted = inbox.next_buffer().filter(|&id| {
                let spare = u32::from(reply_waits && !id.is_medium());
                copy.is_none() && inbox.next_len() >= PIECE && kept::count(&inbox.region, id, spare)
            });
            if counted.is_some() { Ok(()) } else { heap::reserve(&mut bytes, inbox.next_len()) }
        });
        let Inbox { held, reply_to_len, region, last_header, .. } = &mut self.inbox;
        let buffer = held.take_if(|buffer| outcome.is_ok() && Some(buffer.id()) == counted);
        if let (Some(id), None) = (counted, &buffer) {
            kept::uncount(region, id);
        }
        let message = outcome?;
        self.unacked_reply.take_if(|sent| last_header.seen() == *sent);
        if let Some(buffer) = buffer {
            self.kept = reply_to_len.take().map(|len| (buffer.id(), len));
            return Ok(kept::lend(buffer, message.len, region, self.bell.ringer()));
        }
        self.inbox.bytes(message).copy_into(&mut bytes)?;
        if message.len >= PIECE || self.inbox.reply_to_len.is_none() {
            self.give_back();
        }
        Ok(bytes.into())
    }

    fn recv_with_fds_by(&mut self, fds: &mut Vec<OwnedFd>, deadline: Deadline) -> Result<&[u8]> {
        fds.clear();
        if self.copy.is_some() {
            return self.lend_copy(Some(fds), deadline);
        }
        let message = self.next(Some(fds), deadline, |_| Ok(()))?;
        Ok(self.inbox.bytes(message).lend())
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        self.give_back();
        let trim_in = self.trim_if_due();
        let trim_copy_in = self.copy.as_mut().and_then(|copy| copy.trim());
        Ok(self.bell.arm(|| self.inbox.poll())?.recheck_in(trim_in).recheck_in(trim_copy_in))
    }

    #[inline(always)]
    fn ready_hint(&mut self) -> Hint {
        self.give_back();
        self.bell.hint(self.inbox.poll())
    }

    /// Spins briefly for the reply without taking it. The next poll finds it if it has come.
    #[inline(always)]
    fn linger_for_reply(&mut self) {
        self.give_back();
        self.spin_for_reply(Deadline::NEVER, &mut ());
    }
}
