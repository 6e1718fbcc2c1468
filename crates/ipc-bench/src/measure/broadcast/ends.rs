//! What each way of broadcasting supplies to the timed loops.

use std::path::PathBuf;

use ipc_consumer::Fault;
use ipc_consumer::control::Mode;
use ipc_consumer::series::Series;
use ipc_core::Options;
use serde::{Deserialize, Serialize};

use crate::measure::failure::OPENING;
use crate::subject::Subject;

/// What a process needs to know of a broadcast.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Setup {
    pub(super) subject: Subject,
    pub(super) mode: Mode,
    pub(super) size: usize,
    pub(super) subscribers: usize,
    /// The number of publishers on a topic, or `None` for a plain broadcast.
    pub(super) publishers: Option<u32>,
    pub(super) folder: PathBuf,
    /// Whether another of the processes is pinned to this one's CPU.
    pub(super) shares_cpu: bool,
}

impl Setup {
    /// How many messages a subscriber may fall behind, in `shm_broadcast` and iceoryx2 alike: enough
    /// to keep both sides busy, and few enough to stay in the caches.
    pub(super) fn backlog(&self) -> usize {
        ((4 << 20) / self.size.max(1)).clamp(2, 1024)
    }

    pub(super) fn publisher_count(&self) -> u32 {
        self.publishers.unwrap_or(1)
    }

    pub(super) fn options(&self) -> Options {
        Options::default().wait(self.mode.wait()).trust_peer(true).connect_timeout(OPENING)
    }

    /// What goes between two polls of shared memory.
    #[inline]
    pub(super) fn pause(&self) {
        if self.shares_cpu { std::thread::yield_now() } else { std::hint::spin_loop() }
    }
}

pub(super) trait Publish {
    /// Sends the next message of `series` to every subscriber.
    fn publish(&mut self, series: &mut Series) -> Result<(), Fault>;
}

pub(super) trait Subscribe {
    /// Waits for a message, and lends it to `check`.
    fn check_next(&mut self, check: impl FnOnce(&[u8]) -> Result<(), Fault>) -> Result<(), Fault>;
}

/// A way to open the two ends of a broadcast.
pub(super) trait Method {
    type Publisher: Publish;

    /// Calls `listening` once subscribers can come, and returns when all have.
    fn publisher(
        setup: &Setup,
        listening: impl FnOnce() -> ipc_core::Result<()>,
    ) -> Result<Self::Publisher, Fault>;

    fn subscriber(setup: &Setup) -> Result<impl Subscribe, Fault>;
}
