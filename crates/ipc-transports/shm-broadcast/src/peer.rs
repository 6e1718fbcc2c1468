//! The publisher's end of each subscription, and noticing that it has ended.

use std::sync::{Arc, Weak};
use std::time::Duration;

use ipc_core::{Deadline, Error, Result};
use ipc_link::rendezvous::Arrival;
use ipc_sys::{self as sys, Socket};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::layout::Page;
use crate::memory::SharedPage;
use crate::settings::Delivery;
use crate::wake_up::write_wake_up;
use crate::writer::{Link, Writer};

/// The longest single sleep, which every system's timeout type can hold.
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

/// Names a subscriber for [`Publisher::disconnect`](crate::Publisher::disconnect). A publisher
/// counts its subscribers from 1, and uses no number twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SubscriberId(pub u64);

/// A subscriber, as [`Publisher::subscribers`](crate::Publisher::subscribers) lists it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SubscriberInfo {
    /// Its name for [`Publisher::disconnect`](crate::Publisher::disconnect).
    pub id: SubscriberId,
    /// What it asked for.
    pub delivery: Delivery,
    /// How many messages were sent after the last one that it received, or since it joined.
    pub lag: u64,
    /// The process that connected, where the system tells.
    pub pid: Option<u32>,
}

/// The publisher's end of one subscription.
#[derive(Debug)]
pub(crate) struct Peer {
    pub(crate) page: SharedPage,
    pub(crate) socket: Arc<Socket>,
    pub(crate) id: SubscriberId,
    pub(crate) pid: Option<u32>,
    /// Alive while a thread is trying to answer its hello.
    pub(crate) unanswered: Weak<Arrival>,
}

impl Peer {
    /// Takes the wake-ups that have come, and says whether the socket has ended.
    fn has_ended(&self) -> bool {
        let read = self.socket.recv(&mut [0; 64], false);
        matches!(read, Ok(Some(0)) | Err(Error::Disconnected { .. }))
    }
}

impl Link for Peer {
    #[inline(always)]
    fn page(&self) -> &Page {
        &self.page
    }

    fn wake(&self) -> Result<()> {
        write_wake_up(&self.socket)
    }
}

/// Sleeps until a subscriber or one of the `others` has input, or `deadline` passes. Then it forgets
/// the subscribers that are gone, and says whether one of the others has input.
pub(crate) fn watch<'a>(
    writer: &mut Writer<Peer>,
    others: impl Iterator<Item = &'a Socket>,
    deadline: Deadline,
) -> Result<bool> {
    let mut set = Vec::from_iter(writer.links().map(|it| PollFd::new(&*it.socket, PollFlags::IN)));
    for socket in others {
        set.push(PollFd::new(socket, PollFlags::IN));
    }
    let timeout = deadline.remaining().unwrap_or(LONGEST_SLEEP).min(LONGEST_SLEEP);
    let outcome = poll(&mut set, Timespec::try_from(timeout).ok().as_ref());
    // After a signal nothing is known, so every socket is asked.
    let interrupted = sys::retry("wait for subscribers", outcome)?.is_none();
    let mut has_input = set.iter().map(|entry| interrupted || !entry.revents().is_empty());
    let asked = writer.links().zip(&mut has_input);
    let ended = asked.filter(|(peer, has_input)| *has_input && peer.has_ended());
    let dead = Vec::from_iter(ended.map(|(peer, _)| peer.id));
    let knocked = has_input.any(|has_input| has_input);
    drop(set);
    writer.forget(|peer| dead.contains(&peer.id));
    Ok(knocked)
}
