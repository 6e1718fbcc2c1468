//! Something to receive or accept from, and what was taken from it but has not reached Python.
//!
//! Python runs a signal's handler as soon as a call returns, and if that raises, the call's result
//! is gone. So a call runs the handlers itself as its last step, and puts its result back if one
//! raises.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ipc_wait::Forecast;
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::errors::Outcome;
use crate::interpreter::check_signals;
use crate::slot::Slot;

/// A source of `Item`s. While one is pending, nothing receives from the source or arms it.
pub(crate) struct Inbox<T: 'static, Item> {
    pub(crate) slot: Arc<Slot<T>>,
    /// Locked only with the GIL, so never at a fork.
    pending: Mutex<VecDeque<Item>>,
    has_pending: AtomicBool,
    /// The arrival forecast for `wait`. It is only taken with `try_lock`, so a fork that leaves it
    /// locked costs nothing but speed.
    pub(crate) forecast: Mutex<Forecast>,
}

impl<T: Send, Item> Inbox<T, Item> {
    pub(crate) fn new(slot: Arc<Slot<T>>) -> Self {
        Self {
            slot,
            pending: Mutex::default(),
            has_pending: AtomicBool::new(false),
            forecast: Mutex::default(),
        }
    }

    #[inline]
    pub(crate) fn has_pending(&self) -> bool {
        self.has_pending.load(Relaxed)
    }

    /// Takes the oldest pending item.
    #[inline]
    pub(crate) fn pop(&self, _attached: Python<'_>) -> Option<Item> {
        if !self.has_pending() {
            return None;
        }
        let mut pending = self.pending.lock();
        self.has_pending.store(pending.len() > 1, Relaxed);
        pending.pop_front()
    }

    /// Makes `item` the next one.
    pub(crate) fn put_back(&self, _attached: Python<'_>, item: Item) {
        if !self.slot.is_closed() {
            self.pending.lock().push_front(item);
            self.has_pending.store(true, Relaxed);
        }
    }

    /// Runs signal handlers, and puts `item` back if one raises. Release the slot first, so that
    /// the handlers can use the source.
    #[inline]
    pub(crate) fn unless_interrupted(&self, py: Python<'_>, item: Item) -> PyResult<Item> {
        match check_signals(py) {
            Ok(()) => Ok(item),
            Err(error) => {
                self.put_back(py, item);
                Err(error)
            }
        }
    }

    pub(crate) fn close(&self, py: Python<'_>) -> Outcome<()> {
        self.slot.mark_closed();
        while self.pop(py).is_some() {}
        self.slot.close(py)
    }
}
