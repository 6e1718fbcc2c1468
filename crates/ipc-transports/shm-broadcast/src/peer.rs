//! The publisher's end of each subscription.

use std::os::fd::AsFd;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ipc_core::{Error, Result};
use ipc_link::rendezvous::Hello;
use ipc_sys::Socket;
use ipc_sys::fork::Descriptor;

use crate::layout::{MOVED, Page};
use crate::memory::{Files, SharedPage};
use crate::roster::Link;
use crate::settings::Delivery;
use crate::wake_up::{LONGEST_READ, MEMORY, MEMORY_FOLLOWS, write_wake_up};

/// Identifies a subscriber for [`Publisher::disconnect`](crate::Publisher::disconnect). A publisher
/// counts its subscribers from 1, and uses no number twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SubscriberId(pub u64);

/// A subscriber, as [`Publisher::subscribers`](crate::Publisher::subscribers) lists it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SubscriberInfo {
    /// Its id, for [`Publisher::disconnect`](crate::Publisher::disconnect).
    pub id: SubscriberId,
    /// Which messages it asked for.
    pub delivery: Delivery,
    /// How many messages were sent after the last one that it received, or since it joined.
    pub lag: u64,
    /// Whether a send has found no room, and there is none until this subscriber takes a message.
    pub holds_up: bool,
    /// The id of the subscriber's process, if the system reports it.
    pub pid: Option<u32>,
}

/// What is still to be sent to a subscriber. The system refuses while this user has too many
/// descriptors in flight.
#[derive(Debug)]
pub(crate) enum Owed {
    /// The publisher's hello, with its memory and this page.
    Answer(Hello, Descriptor),
    /// The memory that the publisher has moved to.
    Memory,
}

#[derive(Debug)]
pub(crate) struct Peer {
    pub(crate) page: SharedPage,
    pub(crate) socket: Arc<Socket>,
    pub(crate) id: SubscriberId,
    /// Its id in a topic, or 0.
    pub(crate) member: u64,
    pub(crate) pid: Option<u32>,
    pub(crate) is_trusted: bool,
    pub(crate) owed: Mutex<Option<Owed>>,
}

impl Peer {
    pub(crate) fn owed(&self) -> MutexGuard<'_, Option<Owed>> {
        self.owed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sends what is owed, and says whether that is done. Otherwise try again later.
    pub(crate) fn settle(&self, files: &Files) -> bool {
        let mut owed = self.owed();
        let send = |owed: &Owed| {
            let memory = files.for_subscriber(self.is_trusted)?.as_fd();
            if let Owed::Answer(hello, page) = owed {
                return self.socket.send_handles(&hello.encode(), &[memory, page.as_fd()]);
            }
            self.socket.send_handles(&[MEMORY_FOLLOWS; LONGEST_READ], &[])?;
            self.socket.send_handles(&[MEMORY], &[memory])?;
            self.page.status.0.fetch_or(MOVED, Release);
            Ok(())
        };
        owed.take_if(|owed| matches!(send(owed), Ok(()) | Err(Error::Disconnected { .. })));
        owed.is_none()
    }

    /// Whether memory that the publisher has moved to may still be waiting in its socket.
    pub(crate) fn has_yet_to_move(&self) -> bool {
        self.page.status.0.load(Relaxed) & MOVED != 0 || self.owed().is_some()
    }
}

impl Link for Arc<Peer> {
    #[inline(always)]
    fn page(&self) -> &Page {
        &self.page
    }

    fn wake(&self) -> Result<()> {
        write_wake_up(&self.socket)
    }

    fn is_trusted(&self) -> bool {
        self.is_trusted
    }
}
