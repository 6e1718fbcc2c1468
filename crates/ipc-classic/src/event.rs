//! raw_sync's busy event, adapted so that it orders the data that it announces, and can be polled.
//!
//! The event's own atomics are all relaxed, so the ordering is added here. Its endless wait would
//! not notice the peer's death, and its timed wait reads the clock and allocates an error when it
//! fails. So a waiter watches the event's signal byte, and calls `wait` once that is set.

#![allow(unsafe_code)]

use std::fmt;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU8, Ordering, fence};
use std::time::Duration;

use ipc_core::{Error, Result};
use raw_sync::Timeout;
use raw_sync::events::{BusyEvent, EventImpl, EventInit, EventState};

/// The bytes of shared memory that an event occupies.
pub(super) type Room = [AtomicU8; 2];

/// An event in shared memory that resets itself when it is taken.
pub(super) struct Event {
    event: Box<dyn EventImpl>,
    signal: NonNull<AtomicU8>,
}

// SAFETY: a busy event is a pointer to an atomic in shared memory, with no tie to a thread.
unsafe impl Send for Event {}
// SAFETY: a shared reference only gives access to that atomic.
unsafe impl Sync for Event {}

impl Event {
    /// Makes a clear event in `room` if `create` is set, and attaches to the peer's if not.
    ///
    /// # Safety
    /// `room` outlives the event.
    pub(super) unsafe fn open(room: &Room, create: bool) -> Result<Self> {
        let signal = NonNull::from(&room[signal_offset()?]);
        let start = room.as_ptr().cast_mut().cast();
        // SAFETY: `signal_offset` has checked that an event fits, and the caller keeps it alive.
        let made = unsafe {
            if create { BusyEvent::new(start, true) } else { BusyEvent::from_existing(start) }
        };
        Ok(Self { event: made.map_err(|_| corrupt())?.0, signal })
    }

    /// Signals the event, after all that this thread has read and written.
    #[inline(always)]
    pub(super) fn set(&self) {
        fence(Ordering::Release);
        // Setting a busy event is one store, which cannot fail.
        let _ = self.event.set(EventState::Signaled);
    }

    /// Whether the event is signalled. If so, what came before [`set`](Self::set) is visible.
    #[inline(always)]
    pub(super) fn is_set(&self) -> bool {
        self.signal().load(Ordering::Acquire) != 0
    }

    /// [`is_set`](Self::is_set) by compare-and-swap, as raw_sync itself spins. That fetches the
    /// cache line ready for writing, which saves a transfer between the cores when the answer goes
    /// into the same line.
    #[inline(always)]
    pub(super) fn is_set_for_writing(&self) -> bool {
        self.signal().compare_exchange(1, 1, Ordering::Acquire, Ordering::Acquire) != Err(0)
    }

    /// Resets an event that was seen to be signalled.
    #[inline(always)]
    pub(super) fn take(&self) -> Result<()> {
        self.event.wait(Timeout::Val(Duration::ZERO)).map_err(|_| corrupt())
    }

    #[inline(always)]
    fn signal(&self) -> &AtomicU8 {
        // SAFETY: it points into the room, which outlives `self`.
        unsafe { self.signal.as_ref() }
    }
}

/// Which of an event's bytes is its signal. raw_sync does not say, so this signals a scratch event
/// and finds the byte that changed.
fn signal_offset() -> Result<usize> {
    let mut bytes = [0; size_of::<Room>()];
    if BusyEvent::size_of(None) <= bytes.len() {
        // SAFETY: the event fits in `bytes`, and is dropped before they are read.
        let made = unsafe { BusyEvent::new(bytes.as_mut_ptr(), false) };
        // A failure leaves no byte set, which is reported below.
        let _ = made.and_then(|(event, _)| event.set(EventState::Signaled));
    }
    bytes.iter().position(|&byte| byte == 1).ok_or_else(|| {
        Error::unsupported("this version of raw_sync has another busy event; use version 0.1.5")
    })
}

#[cold]
fn corrupt() -> Error {
    Error::protocol("the peer wrote over an event in shared memory")
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Event").field(&self.is_set()).finish()
    }
}
