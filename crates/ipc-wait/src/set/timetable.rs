//! The forecast of each member, and whose message is due next.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::forecast::{Arrival, Forecast, Window};

/// Members are known by their [tokens](super::key::Watch::token).
#[derive(Default)]
pub(super) struct Timetable {
    entries: Vec<Entry>,
    windows: BTreeSet<(Window, usize)>,
    /// The members that have had a message since the set last had to wait.
    served: Vec<usize>,
    /// When the next window was last asked for.
    now: Duration,
}

#[derive(Default)]
struct Entry {
    forecast: Forecast,
    window: Option<Window>,
    is_served: bool,
}

impl Timetable {
    /// Notes a member's message. Only its first after a wait counts, so a busy set reads no clock.
    #[inline]
    pub(super) fn arrived(&mut self, token: usize, arrival: impl FnOnce() -> Arrival) {
        if !self.entries.get(token).is_some_and(|entry| entry.is_served) {
            self.serve(token, arrival());
        }
    }

    #[inline(never)]
    fn serve(&mut self, token: usize, arrival: Arrival) {
        if token >= self.entries.len() {
            self.entries.resize_with(token + 1, Entry::default);
        }
        self.entries[token].forecast.arrived(arrival);
        self.entries[token].is_served = true;
        self.served.push(token);
    }

    /// Forgets a member that has left.
    pub(super) fn remove(&mut self, token: usize) {
        let Some(entry) = self.entries.get_mut(token) else { return };
        entry.forecast = Forecast::default();
        if let Some(window) = entry.window.take() {
            self.windows.remove(&(window, token));
        }
    }

    /// The window that opens first, of those that have not closed.
    pub(super) fn next(&mut self, now: Duration, limit: Duration) -> Option<Window> {
        self.now = now;
        for token in self.served.drain(..) {
            let entry = &mut self.entries[token];
            if let Some(old) = entry.window {
                self.windows.remove(&(old, token));
            }
            (entry.window, entry.is_served) = (entry.forecast.window(now, limit), false);
            self.windows.extend(entry.window.map(|window| (window, token)));
        }
        while self.windows.first()?.0.has_closed(now) {
            self.windows.pop_first();
        }
        self.windows.first().map(|(window, _)| *window)
    }

    /// Whether a message is expected.
    pub(super) fn has_windows(&self) -> bool {
        !self.windows.is_empty()
    }

    /// The members to poll while spinning: the next, and all whose windows are open.
    pub(super) fn due(&self) -> impl Iterator<Item = usize> {
        let open = self.windows.iter().skip(1).take_while(|(window, _)| window.opens <= self.now);
        self.windows.first().into_iter().chain(open).map(|&(_, token)| token)
    }
}
