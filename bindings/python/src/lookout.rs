//! The idle policy, for an event loop that looks at shared memory between its other work.

use std::thread;

use ipc_transports::Wait;
use ipc_transports::readiness::Hint;
use ipc_wait::{Backoff, Idle, Peer, Policy, Step, now};
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::errors::Outcome;
use crate::select::Member;

/// Decides for one event loop whether looking again is likely to pay.
#[pyclass(module = "ipc_transports._native")]
pub(crate) struct Lookout {
    idle: Idle,
    backoff: Backoff,
    has_given_up: bool,
}

#[pymethods]
impl Lookout {
    #[new]
    fn new() -> Self {
        Self { idle: Idle::new(Policy::BLOCK), backoff: Backoff::NONE, has_given_up: false }
    }

    /// Whether source receives through shared memory, and may spin.
    #[staticmethod]
    fn can_watch(source: &Bound<'_, PyAny>) -> Outcome<bool> {
        Ok(match Member::to_receive_from(source)? {
            Member::Receiver(slot, policy, _) => {
                policy.mode != Wait::Block && slot.glance() != Hint::Unknown
            }
            _ => false,
        })
    }

    /// Return the indices of the sources to try, or None if it is time for all to sleep.
    fn look(&mut self, sources: &Bound<'_, PyList>) -> Outcome<Option<Vec<usize>>> {
        let Self { idle, backoff, has_given_up } = self;
        let (mut ready, mut policy, mut peer) = (Vec::new(), idle.policy(), Peer::Elsewhere);
        for (index, source) in sources.iter().enumerate() {
            let Member::Receiver(slot, own, _) = Member::to_receive_from(&source)? else {
                continue;
            };
            match slot.glance() {
                Hint::NotYet => {}
                Hint::PeerSharesCpu => peer = Peer::SameCpu,
                _ => ready.push(index),
            }
            // A loop has other work, so it never spins for good.
            policy = Policy { mode: Wait::Adaptive, ..own };
        }
        if idle.is_waiting() && (std::mem::take(has_given_up) || !ready.is_empty()) {
            idle.found(backoff, now);
        }
        if !ready.is_empty() {
            return Ok(Some(ready));
        }
        if !idle.is_waiting() {
            if idle.policy() != policy {
                *idle = Idle::new(policy);
            }
            idle.begin(backoff);
        }
        match idle.next(backoff, peer, now(), |_| None) {
            Step::Spin => {}
            Step::Yield => sources.py().detach(thread::yield_now),
            _ => *has_given_up = true,
        }
        Ok((!*has_given_up).then_some(ready))
    }
}
