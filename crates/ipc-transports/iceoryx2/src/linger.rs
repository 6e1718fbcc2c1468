//! Keeping the host's publishers after a drop. Dropping them before the guest has attached would
//! destroy the samples that they have sent.

#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::thread;
use std::time::{Duration, Instant};

use iceoryx2::prelude::Service;
use ipc_sys::linger;

use crate::ledger::Ledger;
use crate::names::Names;
use crate::sample::Publisher;

const LOOK_EVERY: Duration = Duration::from_millis(2);

struct Parked<S: Service>([Publisher<S>; 2], Names);

// SAFETY: a single-threaded publisher differs from a thread-safe one only in the `Rc` that it
// shares with its loans, and a parked one has none.
unsafe impl<S: Service> Send for Parked<S> {}

/// Drops `publishers` and then `names` once the guest has attached or gone, and does not wait.
///
/// # Safety
/// No loan of theirs exists.
pub(crate) unsafe fn until_attached<S: Service + 'static>(
    publishers: [Publisher<S>; 2],
    names: Names,
    ledger: Ledger,
) {
    // With no thread, or if it gives up, they are leaked, which is better than losing the samples.
    let mut parked = ManuallyDrop::new(Some(Parked(publishers, names)));
    let mut try_drop = move || {
        parked.take_if(|Parked(_, names)| ledger.is_attached() || names.are_unused()).is_some()
    };
    if !try_drop() {
        let since = Instant::now();
        let _ = linger::spawn("ipc-iox2-close", move || {
            while !try_drop() && !linger::gives_up(since) {
                thread::sleep(LOOK_EVERY);
            }
        });
    }
}
