//! The receiving half: an inbox, the bell that it waits on, and giving memory back when idle.

use std::time::Duration;

use ipc_core::half::RecvHalf;
use ipc_core::{Deadline, Error, Result};
use ipc_transport_support::MESSAGE;

use crate::inbox::{Inbox, Message};
use crate::pace::{self, Pace};
use crate::{Bell, pool};

/// How long buffers may go unused before a waiting receiver gives their memory back.
const TRIM_AFTER: Duration = Duration::from_millis(500);
/// Buffers keep this much, so that occasional small messages cost no page faults.
const KEEP: u64 = 64 << 10;

/// How far a receiver is on the way to giving memory back.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Idle {
    /// A buffer has been used since the last long wait.
    No,
    /// None has; they are trimmed at this time.
    Until(Deadline),
    /// What is left is the peer's to trim.
    Trimmed,
}

#[derive(Debug)]
pub(crate) struct RingReceiver {
    pub(crate) inbox: Inbox,
    pub(crate) bell: Bell,
    pub(crate) idle: Idle,
    /// Whose buffers to trim. A split half leaves its own side's to the peer, since it could not
    /// wake its own sender.
    homes: &'static [usize],
}

impl RingReceiver {
    pub(crate) fn new(inbox: Inbox, bell: Bell) -> Self {
        Self { inbox, bell, idle: Idle::No, homes: &[0, 1] }
    }

    /// Prepares for life beside a sender on another thread.
    pub(crate) fn into_half(mut self) -> Self {
        self.give_back();
        self.homes = if self.inbox.region.side() == 0 { &[0] } else { &[1] };
        self
    }

    /// Ends the loan of the last message.
    #[inline(always)]
    pub(crate) fn give_back(&mut self) {
        if self.inbox.owes() {
            self.inbox.give_back();
            self.bell.ring();
        }
    }

    /// Waits until the inbox has a message to take.
    #[inline(never)]
    pub(crate) fn wait(&mut self, deadline: Deadline) -> Result<()> {
        if self.inbox.has_records() {
            return Ok(());
        }
        if std::mem::take(&mut self.inbox.in_burst) && self.bell.will_spin(deadline) {
            pace::let_batch_build();
        }
        match self.inbox.poll().or_else(|| self.bell.spin(deadline, || self.inbox.poll())) {
            Some(()) => Ok(()),
            None => self.wait_long(deadline),
        }
    }

    /// The same, for a message that is likely to be an answer on the line.
    #[inline(always)]
    pub(crate) fn wait_for_answer(&mut self, deadline: Deadline, pace: &mut Pace) -> Result<()> {
        if self.inbox.has_records() || !self.bell.will_spin(deadline) {
            return self.wait(deadline);
        }
        pace.hold_off();
        if let Some((at, len)) = pace.expected() {
            self.inbox.region.prefetch_line();
            self.inbox.region.prefetch_bytes(at, len);
        }
        let (inbox, mut polls) = (&mut self.inbox, 0);
        let mut poll = || {
            polls += 1;
            inbox.poll_to_answer()
        };
        let found = poll().or_else(|| self.bell.spin(deadline, poll));
        pace.learn(polls);
        if found.is_some() { Ok(()) } else { self.wait_long(deadline) }
    }

    #[inline(never)]
    fn wait_long(&mut self, deadline: Deadline) -> Result<()> {
        if let Some(left) = self.trim_in() {
            match self.bell.wait_long(deadline.within(left), MESSAGE, || self.inbox.poll()) {
                Err(Error::TimedOut { .. }) => self.trim_if_due(),
                outcome => return outcome,
            }
        }
        self.bell.wait_long(deadline, MESSAGE, || self.inbox.poll())?;
        self.woke();
        Ok(())
    }

    /// At the start of a long wait: how soon to call [`trim_if_due`](Self::trim_if_due), if at all.
    pub(crate) fn trim_in(&mut self) -> Option<Duration> {
        match self.idle {
            Idle::No if pool::backed_bytes(&self.inbox.region, self.homes) > KEEP => {
                self.idle = Idle::Until(Deadline::after(TRIM_AFTER));
                Some(TRIM_AFTER)
            }
            Idle::Until(due) => due.remaining(),
            Idle::No | Idle::Trimmed => None,
        }
    }

    pub(crate) fn trim_if_due(&mut self) {
        if matches!(self.idle, Idle::Until(due) if due.has_passed()) {
            self.trim();
        }
    }

    pub(crate) fn trim(&mut self) {
        pool::trim(&mut self.inbox.region, self.homes, self.inbox.limit);
        self.bell.ring();
        self.idle = Idle::Trimmed;
    }

    /// After a long wait that ended with a message: the peer may have freed what it held.
    pub(crate) fn woke(&mut self) {
        if matches!(self.idle, Idle::Trimmed) {
            self.idle = Idle::No;
        }
    }

    /// Takes the message that a wait found.
    pub(crate) fn take(&mut self) -> Result<Message> {
        let message = self.inbox.take()?;
        if self.inbox.held.is_some() {
            self.used_buffer(message.len);
        }
        Ok(message)
    }

    #[inline(always)]
    pub(crate) fn used_buffer(&mut self, len: usize) {
        self.idle = Idle::No;
        self.bell.saw_size(len);
    }

    #[inline(always)]
    pub(crate) fn lend(&self, message: Message) -> &[u8] {
        self.inbox.region.bytes(message.at, message.len)
    }
}

impl RecvHalf for RingReceiver {
    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        if let Some((position, len)) = self.inbox.take_from_run() {
            return Ok(self.inbox.region.record_bytes(position, len));
        }
        self.give_back();
        self.wait(deadline)?;
        let message = self.take()?;
        Ok(self.lend(message))
    }
}
