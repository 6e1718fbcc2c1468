//! Where each subscriber notes when it has checked a single message, outside the timed path.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ipc_consumer::stamps::now;
use memmap2::MmapRaw;

const FILE: &str = "scoreboard";
/// Each subscriber's word has a pair of cache lines to itself.
const STRIDE: usize = 128;

pub(super) struct Scoreboard(MmapRaw);

impl Scoreboard {
    pub(super) fn create(folder: &Path, subscribers: usize) -> io::Result<()> {
        std::fs::write(folder.join(FILE), vec![0; subscribers * STRIDE])
    }

    pub(super) fn open(folder: &Path) -> io::Result<Self> {
        MmapRaw::map_raw(&File::options().read(true).write(true).open(folder.join(FILE))?).map(Self)
    }

    fn word(&self, subscriber: usize) -> &AtomicU64 {
        assert!(subscriber < self.0.len() / STRIDE);
        // SAFETY: the word is aligned and within the mapping, and every process uses it atomically.
        unsafe { AtomicU64::from_ptr(self.0.as_mut_ptr().add(subscriber * STRIDE).cast()) }
    }

    /// Notes that `subscriber` has checked the message now.
    #[inline]
    pub(super) fn note(&self, subscriber: usize) {
        self.word(subscriber).store(now(), Relaxed);
    }

    /// Takes the time that `subscriber` has noted, if it has.
    pub(super) fn take(&self, subscriber: usize) -> Option<u64> {
        let word = self.word(subscriber);
        (word.load(Relaxed) != 0).then(|| word.swap(0, Relaxed))
    }
}
