//! What a subscriber shares with its owned messages, which may outlive it.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::Ordering::Acquire;
use std::sync::{Arc, OnceLock, Weak};

use ipc_core::{Message, Result};
use ipc_sys::Socket;
use ipc_sys::fork::Owner;

use crate::memory::{SharedPage, View};
use crate::sizes::PINS;
use crate::wake_up::write_wake_up;
use crate::{reader, retry};

#[derive(Debug)]
pub(crate) struct Lease {
    pub(crate) page: SharedPage,
    /// A drop in any other process leaves the page alone.
    pub(crate) owner: Owner,
    /// The publisher honours a page's pins until the socket closes. So the socket is kept here if
    /// messages stay in the pool after their subscriber is dropped.
    socket: OnceLock<Arc<Socket>>,
}

impl Lease {
    pub(crate) fn new(page: SharedPage) -> Arc<Self> {
        Arc::new(Self { page, owner: Owner::new(), socket: OnceLock::new() })
    }

    /// Wakes the publisher if it waits for this subscriber. After an error, the publisher's flag
    /// still asks for a wake-up.
    #[inline(always)]
    pub(crate) fn wake_publisher(&self, socket: &Socket) -> Result<()> {
        if self.page.publisher_flag.0.take() { self.write_wake_up(socket) } else { Ok(()) }
    }

    #[cold]
    fn write_wake_up(&self, socket: &Socket) -> Result<()> {
        let flag = &self.page.publisher_flag.0;
        write_wake_up(socket).or_else(|error| if flag.put_back() { Err(error) } else { Ok(()) })
    }

    /// Keeps `socket` open for the owned messages. The publisher then sees no end-of-file, so this
    /// wakes it if it waits.
    pub(crate) fn keep_open(self: &Arc<Self>, socket: &Arc<Socket>) {
        if self.wake_publisher(self.socket.get_or_init(|| Arc::clone(socket))).is_err() {
            let lease = Arc::downgrade(self);
            let wake = move || {
                let lease = lease.upgrade()?;
                lease.wake_publisher(lease.socket.get()?).err()
            };
            // If no thread can be started either, the publisher wakes when the last message is
            // dropped.
            let _ = retry::in_background(move || wake().is_none());
        }
    }
}

/// What a [`Message`] that is lent from the pool holds.
struct PinnedMessage {
    view: Arc<View>,
    range: Range<usize>,
    lease: Arc<Lease>,
    pin: usize,
}

impl AsRef<[u8]> for PinnedMessage {
    fn as_ref(&self) -> &[u8] {
        self.view.bytes(self.range.clone()).lend()
    }
}

impl Drop for PinnedMessage {
    fn drop(&mut self) {
        if self.lease.owner.is_here() {
            reader::unpin(&self.lease.page, self.pin);
        }
    }
}

/// Where the last owned message of each pin lies.
#[derive(Debug, Default)]
pub(crate) struct OwnedMessages([(Weak<View>, Range<usize>); PINS]);

impl OwnedMessages {
    /// Makes a message of the bytes that `pin` holds.
    pub(crate) fn lend(
        &mut self,
        lease: &Arc<Lease>,
        pin: usize,
        view: &Arc<View>,
        range: Range<usize>,
    ) -> Message {
        self.0[pin] = (Arc::downgrade(view), range.clone());
        Message::lent(PinnedMessage { view: view.clone(), range, lease: lease.clone(), pin })
    }

    /// Copies the messages that are still owned to private memory, for a subscriber that stops
    /// using the publisher's memory. Otherwise their mapping would keep the whole pool alive.
    /// Returns false if the system does not allow that.
    pub(crate) fn leave_pool(&mut self, lease: &Lease) -> bool {
        let lent = std::mem::take(&mut self.0);
        let pinned = lent.iter().zip(&lease.page.pins.0).filter(|(_, pin)| pin.load(Acquire) != 0);
        let mut owned = Vec::from_iter(
            pinned.filter_map(|((view, range), _)| Some((view.upgrade()?, range.clone()))),
        );
        owned.sort_by_key(|(view, _)| Arc::as_ptr(view));
        owned.chunk_by(|one, next| Arc::ptr_eq(&one.0, &next.0)).all(|group| {
            // SAFETY: the subscriber reads there no more, so only the pinned messages can be read.
            unsafe { group[0].0.make_private(group.iter().map(|(_, range)| range.clone())) }
        })
    }
}
