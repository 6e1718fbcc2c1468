//! Keeping the two sides of a fast stream apart. It affects only how soon messages are seen.
//!
//! A receiver that follows right behind its sender takes every cache line just as it is being
//! written, and both then pay for a cache-line transfer between cores for each message. A short
//! pause lets a batch build up.

use std::hint::spin_loop;

/// Spins `count` times without polling anything.
#[inline(always)]
pub fn pause(count: u16) {
    for _ in 0..count {
        spin_loop();
    }
}

/// How long a receiver that has caught up pauses before it polls again. The pause doubles with each
/// wait in a stream, up to `MOST` spins, and any other wait ends it.
#[derive(Debug, Default)]
pub struct StreamPause<const MOST: u16>(u16);

impl<const MOST: u16> StreamPause<MOST> {
    /// Begins a wait, and pauses if it is part of a stream. Returns whether the previous wait was
    /// part of the stream too.
    #[inline(always)]
    pub fn hold_off(&mut self, is_stream: bool) -> bool {
        if is_stream {
            pause(self.0);
            self.0 = (2 * self.0 + 1).min(MOST);
        } else {
            self.0 = 0;
        }
        self.0 > 1
    }

    /// Whether the pause has begun, and is short of its full length.
    #[inline(always)]
    pub fn is_growing(&self) -> bool {
        (1..MOST).contains(&self.0)
    }
}
