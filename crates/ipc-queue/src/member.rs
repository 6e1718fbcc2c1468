//! Sending and receiving.

use std::mem;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use ipc_core::half::{RecvHalf, Room, SendHalf, Ticket};
use ipc_core::readiness::Hint;
use ipc_core::{
    Deadline, Error, Interest, Message, Readiness, Result, gather, total_len, unless_timed_out,
};
use ipc_sys::current_cpu;
use ipc_wait::{Attempt, Policy, Waiter};

use crate::blocks::MOST_WARM;
use crate::held::Held;
use crate::layout::{
    FINISHED, FOR_MESSAGE, FOR_ROOM, RECEIVER_CPU, SENDER_CPU, SHORT, TAKEN, WARM_BYTES,
};
use crate::shared::Shared;
use crate::turn::Turn;
use crate::waking::{ALL, NAP};

/// No file descriptor signals free room, so an event loop polls for it at this interval.
const ROOM_CHECK: Duration = Duration::from_millis(1);

/// One thread's handle.
#[derive(Debug)]
pub(crate) struct Member {
    shared: Arc<Shared>,
    /// Counts the handles of this process. Kept messages do not count.
    handles: Arc<()>,
    policy: Policy,
    for_message: Waiter,
    for_room: Waiter,
    /// The last message that was received: `lent` if it is long, and else `copy`.
    lent: Option<Held>,
    copy: Vec<u8>,
    /// The block of a loan.
    loan: Option<Held>,
    /// Whether each receive is recorded in this process's account (see `accounts`).
    pub(crate) keeps_account: bool,
}

fn this_cpu() -> u64 {
    current_cpu().map_or(0, |cpu| u64::from(cpu) + 1)
}

/// Notes this CPU in `word`, and leaves its cache line alone if it is there already.
#[inline]
fn note_cpu(turn: &Turn<'_>, word: u64) -> Result<()> {
    let cpu = this_cpu();
    if turn.header(word) == cpu { Ok(()) } else { turn.scribble(word, cpu) }
}

impl Shared {
    /// Commits what `append` adds to the queue, unless it needs room and there is none.
    #[inline]
    fn put(
        &self,
        needs_room: bool,
        append: impl FnOnce(&mut Turn<'_>) -> Result<()>,
    ) -> Result<Option<()>> {
        let mut turn = if needs_room { self.turn() } else { self.patient_turn() }?;
        if self.is_finished() {
            return Err(Error::disconnected());
        }
        if needs_room && !self.can_send() {
            return Ok(None);
        }
        note_cpu(&turn, SENDER_CPU)?;
        append(&mut turn)?;
        turn.commit();
        self.wake(turn, FOR_MESSAGE, 1);
        Ok(Some(()))
    }

    fn shares_cpu(&self, word: u64) -> Option<bool> {
        Some(self.glance(word)).filter(|&cpu| cpu != 0).map(|cpu| cpu == this_cpu())
    }
}

impl Member {
    pub(crate) fn new(shared: Shared, policy: Policy) -> Self {
        Self::beside(Arc::new(shared), Arc::new(()), policy)
    }

    fn beside(shared: Arc<Shared>, handles: Arc<()>, policy: Policy) -> Self {
        Self {
            shared,
            handles,
            policy,
            for_message: Waiter::for_memory(policy),
            for_room: Waiter::for_memory(policy),
            lent: None,
            copy: Vec::new(),
            loan: None,
            keeps_account: false,
        }
    }

    /// The queue as it was opened, whose memory a forked child must not touch.
    pub(crate) fn as_opened(&self) -> &Shared {
        &self.shared
    }

    /// The queue, which a forked child opens anew.
    #[inline]
    pub(crate) fn shared(&mut self) -> Result<&Arc<Shared>> {
        if !self.shared.space.is_here() {
            let (file, bell) = (&self.shared.space.file, &self.shared.bell);
            self.shared = Arc::new(Shared::open(file.clone(), bell.clone())?);
        }
        Ok(&self.shared)
    }

    /// Waits until there is a message or room, as `interest` says. Another member may take it
    /// first.
    pub(crate) fn wait(&mut self, interest: Interest, deadline: Deadline) -> Result<()> {
        self.shared()?;
        let shared = &*self.shared;
        let (waiter, place, peer, waiting_for) = match interest {
            Interest::Recv => (&mut self.for_message, FOR_MESSAGE, SENDER_CPU, "a message"),
            Interest::Send => (&mut self.for_room, FOR_ROOM, RECEIVER_CPU, "room to send"),
        };
        let is_ready = |shared: &Shared| match interest {
            Interest::Recv => shared.can_receive(),
            Interest::Send => shared.can_send(),
        };
        if deadline == Deadline::NOW {
            if !shared.sleep(place, deadline, is_ready)? {
                return Err(Error::timed_out(waiting_for));
            }
            // This caller only checks, and may have consumed a wake-up meant for a member that
            // would act. Pass it on.
            return shared.turn().map(|turn| shared.wake(turn, place, 1));
        }
        if waiter.spin(deadline, || is_ready(shared).then_some(())).is_some() {
            return Ok(());
        }
        let attempt = |attempt, until| match attempt {
            Attempt::Poll => Ok(is_ready(shared).then_some(())),
            Attempt::Check | Attempt::Sleep => {
                Ok(shared.sleep(place, until, is_ready)?.then_some(()))
            }
        };
        waiter.wait_on(deadline, waiting_for, || shared.shares_cpu(peer), attempt)
    }

    /// Repeats `attempt` until it succeeds, and waits in between.
    #[inline]
    fn persist<T>(
        &mut self,
        interest: Interest,
        deadline: Deadline,
        mut attempt: impl FnMut(&mut Self) -> Result<Option<T>>,
    ) -> Result<T> {
        self.shared()?;
        loop {
            match attempt(self) {
                Ok(Some(answer)) => return Ok(answer),
                Ok(None) => {}
                Err(Error::TimedOut { .. }) if !deadline.has_passed() => continue,
                Err(error) => return Err(error),
            }
            match self.wait(interest, deadline) {
                Err(Error::TimedOut { .. }) if !deadline.has_passed() => {}
                outcome => outcome?,
            }
        }
    }

    /// Waits for room, and takes a block for a long message.
    fn allocate(&mut self, len: usize, deadline: Deadline) -> Result<Held> {
        self.persist(Interest::Send, deadline, |member| {
            member.shared.can_send().then(|| Held::allocate(&member.shared, len)).transpose()
        })
    }

    #[inline]
    pub(crate) fn send_gathered(&mut self, parts: &[&[u8]], deadline: Deadline) -> Result<()> {
        let len = total_len(parts);
        Error::check_size(len, self.max_message())?;
        if len <= SHORT {
            return self.persist(Interest::Send, deadline, |member| {
                member.shared.put(true, |turn| turn.append_short(parts, len))
            });
        }
        let mut held = self.allocate(len, deadline)?;
        gather(parts, held.as_mut());
        self.persist(Interest::Send, deadline, |member| {
            member.shared.put(true, |turn| held.append(turn, len))
        })
    }

    /// Moves the oldest message to `lent` or `copy`, if there is one, and it has the `number` that
    /// is asked for.
    #[inline]
    fn take(&mut self, number: Option<u64>) -> Result<Option<()>> {
        let (shared, mut turn) = (&self.shared, self.shared.turn()?);
        if turn.count() == 0 {
            return if shared.is_finished() { Err(Error::disconnected()) } else { Ok(None) };
        }
        if number.is_some_and(|number| number != turn.header(TAKEN)) {
            return Ok(None);
        }
        note_cpu(&turn, RECEIVER_CPU)?;
        if self.keeps_account {
            turn.charge(shared.process)?;
        }
        match turn.remove(&mut self.copy)? {
            Some((block, len)) => self.lent = Some(Held::commit(&mut turn, shared, block, len)?),
            None => turn.commit(),
        }
        let has_surplus = turn.header(WARM_BYTES) > MOST_WARM;
        // Taking a long message can make room for many short ones.
        let is_bounded_by_count = turn.count() + 1 >= shared.limits.messages;
        shared.wake(turn, FOR_ROOM, if is_bounded_by_count { 1 } else { ALL });
        if has_surplus {
            // The message has been taken, and a later call can trim.
            let _ = shared.turn().and_then(|turn| shared.trim(turn, MOST_WARM, 0));
        }
        Ok(Some(()))
    }

    pub(crate) fn take_numbered(&mut self, number: u64) -> Result<Option<Message>> {
        self.shared()?;
        self.lent = None;
        Ok(unless_timed_out(self.take(Some(number)))?.flatten().map(|()| self.keep()))
    }

    fn keep(&mut self) -> Message {
        self.lent.take().map_or_else(|| mem::take(&mut self.copy).into(), Message::lent)
    }

    #[inline]
    fn receive(&mut self, deadline: Deadline) -> Result<()> {
        self.lent = None;
        self.persist(Interest::Recv, deadline, |member| member.take(None))
    }

    pub(crate) fn finish(&mut self) -> Result<()> {
        let shared = self.shared()?;
        for place in [FOR_MESSAGE, FOR_ROOM] {
            let turn = shared.patient_turn()?;
            turn.scribble(FINISHED, 1)?;
            shared.wake(turn, place, ALL);
        }
        Ok(())
    }

    fn hint(&mut self, is_ready: fn(&Shared) -> bool, peer: u64) -> Hint {
        match self.shared() {
            Ok(shared) if is_ready(shared) => Hint::Ready,
            Ok(shared) if shared.shares_cpu(peer) == Some(true) => Hint::PeerSharesCpu,
            Ok(_) => Hint::NotYet,
            Err(_) => Hint::Unknown,
        }
    }
}

impl SendHalf for Member {
    fn max_message(&self) -> usize {
        self.shared.limits.longest.try_into().unwrap_or(isize::MAX as usize)
    }

    #[inline]
    fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        self.send_gathered(&[message], deadline)
    }

    fn reserve_by(&mut self, len: usize, deadline: Deadline) -> Result<Room<'_>> {
        Error::check_size(len, self.max_message())?;
        if len <= SHORT {
            return Ok(Room::Private(vec![0; len + Room::SLACK]));
        }
        let held = self.allocate(len, deadline)?;
        Ok(Room::InPlace { bytes: self.loan.insert(held).as_mut(), place: 0 })
    }

    fn commit(&mut self, _: Ticket, used: usize) -> Result<()> {
        let mut held = self.loan.take().filter(Held::is_here).ok_or_else(Error::inherited_loan)?;
        let append = |turn: &mut Turn<'_>| match used {
            ..=SHORT => turn.append_short(&[&held.as_ref()[..used]], used),
            _ => held.append(turn, used),
        };
        self.shared()?.put(false, append).map(drop)
    }

    fn cancel(&mut self, _: Ticket) {
        self.loan = None;
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        let is_ready = self.shared()?.sleep(FOR_ROOM, Deadline::NOW, Shared::can_send)?;
        Ok(if is_ready {
            Readiness::Ready
        } else {
            Readiness::wait_until(Deadline::after(ROOM_CHECK))
        })
    }

    fn ready_hint(&mut self) -> Hint {
        self.hint(Shared::can_send, RECEIVER_CPU)
    }
}

impl RecvHalf for Member {
    #[inline]
    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        self.receive(deadline)?;
        Ok(self.lent.as_ref().map_or(&self.copy, Held::as_ref))
    }

    #[inline]
    fn recv_owned_by(&mut self, deadline: Deadline) -> Result<Message> {
        self.receive(deadline)?;
        Ok(self.keep())
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        self.lent = None;
        let shared = self.shared()?;
        if shared.watch()? {
            return Ok(Readiness::Ready);
        }
        // Recheck periodically: a sender may die before it signals the eventfd, and free blocks
        // need trimming.
        Ok(Readiness::wait_for(shared.bell.as_fd(), Interest::Recv).recheck_in(Some(10 * NAP)))
    }

    fn ready_hint(&mut self) -> Hint {
        self.hint(Shared::can_receive, SENDER_CPU)
    }
}

impl Clone for Member {
    fn clone(&self) -> Self {
        let mut clone = Self::beside(self.shared.clone(), self.handles.clone(), self.policy);
        clone.keeps_account = self.keeps_account;
        clone
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        (self.lent, self.loan) = (None, None);
        if Arc::strong_count(&self.handles) == 1 {
            // After an error the memory is still freed when the last member closes the queue.
            let _ = self.shared().and_then(|shared| shared.leave());
        }
    }
}
