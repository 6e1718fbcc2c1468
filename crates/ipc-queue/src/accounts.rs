//! Which consumer has taken what, so that the others can tell what a dead one has left undone.
//!
//! A consumer's account changes in the turn in which it takes a message, so no death falls between
//! the two. These calls serve the Python package's `JoinableQueue` and `Pool`. **Not a stable
//! API.**

use ipc_core::{Deadline, Error, Result};

use crate::layout::node::{LAST, NEXT, OPEN, OWNER};
use crate::layout::{ACCOUNTS, DONE, FOR_DONE, SENT, TAKEN};
use crate::process::Process;
use crate::queue::Queue;
use crate::shared::Shared;
use crate::turn::Turn;
use crate::waking::ALL;

impl Turn<'_> {
    /// The first account for whose owner and open count `is_wanted` holds. A free one's owner is 0.
    fn account(&self, mut is_wanted: impl FnMut(Process, u64) -> bool) -> Result<Option<u64>> {
        let mut account = self.header(ACCOUNTS);
        while account != 0 {
            if is_wanted(Process(self.get(account + OWNER)?), self.get(account + OPEN)?) {
                return Ok(Some(account));
            }
            account = self.get(account + NEXT)?;
        }
        Ok(None)
    }

    /// How many messages are open on the accounts whose owners `is_wanted`.
    fn open_on(&self, is_wanted: impl Fn(Process) -> bool) -> Result<u64> {
        let mut sum = 0;
        self.account(|owner, open| {
            sum += if open > 0 && is_wanted(owner) { open } else { 0 };
            false
        })?;
        Ok(sum)
    }

    /// Puts the oldest message on the account of `this`.
    pub(crate) fn charge(&mut self, this: Process) -> Result<()> {
        let account = match self.account(|owner, _| owner == this)? {
            Some(account) => account,
            None => self.open_account(this)?,
        };
        self.add(account + OPEN, 1)?;
        self.set(account + LAST, self.header(TAKEN) + 1)
    }

    #[cold]
    fn open_account(&mut self, this: Process) -> Result<u64> {
        let is_free =
            |owner: Process, open| open == 0 && (owner.0 == 0 || this.has_outlived(owner));
        let account = match self.account(is_free)? {
            Some(account) => account,
            None => {
                let account = self.new_node()?;
                self.set(account + NEXT, self.header(ACCOUNTS))?;
                self.set(ACCOUNTS, account).map(|()| account)?
            }
        };
        self.set(account + OWNER, this.0).map(|()| account)
    }

    fn close_account(&mut self, account: u64) -> Result<()> {
        self.set(account + OPEN, 0)?;
        self.set(account + OWNER, 0)
    }
}

impl Shared {
    fn undone(&self) -> u64 {
        self.glance(SENT).saturating_sub(self.glance(DONE))
    }
}

#[doc(hidden)]
impl Queue {
    /// Puts what this handle and its clones receive on their process's account.
    pub fn keep_account(&mut self) {
        self.0.keeps_account = true;
    }

    /// Closes the account of the process `pid`, and returns the number of the last message that it
    /// took. Messages are numbered from 0.
    pub fn close_account(&mut self, pid: u32) -> Result<Option<u64>> {
        let shared = self.0.shared()?;
        let (mut turn, process) = (shared.patient_turn()?, shared.process.neighbour(pid));
        let Some(account) = turn.account(|owner, _| owner == process)? else { return Ok(None) };
        turn.close_account(account)?;
        turn.commit();
        Ok(turn.get(account + LAST)?.checked_sub(1))
    }

    /// Reports one message as done, or returns `false` if all are done already. It picks a message
    /// on this process's account if there is one, then one that is on no account, then a dead
    /// process's, and then any other.
    pub fn report_done(&mut self) -> Result<bool> {
        let shared = self.0.shared()?;
        let (mut turn, this) = (shared.patient_turn()?, shared.process);
        if shared.undone() == 0 {
            return Ok(false);
        }
        let mut account = turn.account(|owner, open| open > 0 && owner == this)?;
        let in_hand = turn.header(TAKEN).saturating_sub(turn.header(DONE));
        if account.is_none() && turn.open_on(|_| true)? >= in_hand {
            let dead = turn.account(|owner, open| open > 0 && this.has_outlived(owner))?;
            account = dead.or(turn.account(|_, open| open > 0)?);
        }
        if let Some(account) = account {
            turn.subtract(account + OPEN, 1)?;
        }
        turn.add(DONE, 1)?;
        turn.commit();
        if shared.undone() == 0 {
            shared.wake(turn, FOR_DONE, ALL);
        }
        Ok(true)
    }

    /// Sleeps once, briefly, for all messages to be done. If the only ones left are on dead
    /// processes' accounts, it marks them as done and returns how many there were. If others are
    /// left, it fails with `TimedOut`.
    pub fn wait_until_done(&mut self, deadline: Deadline) -> Result<u64> {
        let shared = self.0.shared()?;
        if shared.sleep(FOR_DONE, deadline, |shared| shared.undone() == 0)? {
            return Ok(0);
        }
        let (mut turn, is_dead) = (shared.turn()?, |owner| shared.process.has_outlived(owner));
        let undone = shared.undone();
        if undone > turn.open_on(is_dead)? {
            return Err(Error::timed_out("the consumers"));
        }
        while let Some(account) = turn.account(|owner, open| open > 0 && is_dead(owner))? {
            turn.add(DONE, turn.get(account + OPEN)?.min(shared.undone()))?;
            turn.close_account(account)?;
            turn.commit();
        }
        shared.wake(turn, FOR_DONE, ALL);
        Ok(undone)
    }
}
