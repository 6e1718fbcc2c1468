//! The connections at a parent's address, any of which may turn out to be the child.

use std::collections::VecDeque;
use std::time::Duration;

use super::proof::Proof;
use crate::Deadline;

/// The maximum number of candidates, so that silent connections cannot use up the file descriptors.
const MOST: usize = 32;
/// How long each has to send the secret before a newcomer can take its place.
const GRACE: Duration = Duration::from_millis(50);

/// A connection that has yet to send all of the secret.
pub(super) struct Candidate<'a, T> {
    pub(super) connection: T,
    pub(super) proof: Proof<'a>,
    safe_until: Deadline,
}

/// The candidates, oldest first.
pub(super) struct Candidates<'a, T> {
    secret: &'a str,
    pub(super) waiting: VecDeque<Candidate<'a, T>>,
}

impl<'a, T> Candidates<'a, T> {
    pub(super) fn new(secret: &'a str) -> Self {
        Self { secret, waiting: VecDeque::new() }
    }

    /// Whether another may be accepted now.
    pub(super) fn have_room(&self) -> bool {
        self.waiting.len() < MOST || self.waiting[0].safe_until.has_passed()
    }

    /// Adds a connection, in place of the oldest if there are too many.
    pub(super) fn add(&mut self, connection: T) {
        if self.waiting.len() == MOST {
            self.waiting.pop_front();
        }
        let (proof, safe_until) = (Proof::of(self.secret), Deadline::after(GRACE));
        self.waiting.push_back(Candidate { connection, proof, safe_until });
    }

    /// Takes out the one at `index`, which has sent the secret or has failed to.
    pub(super) fn remove(&mut self, index: usize) -> T {
        self.waiting.remove(index).expect("the place of a candidate").connection
    }
}
