//! The sending side.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use ipc_core::half::{End, SendHalf, Sends};
use ipc_core::readiness::{Hint, Source};
use ipc_core::{Deadline, DynEnd, Error, Interest, Options, Readiness, Result, Sender};

use crate::desk::Desk;
use crate::handshake;
use crate::peer::{SubscriberId, SubscriberInfo};
use crate::publishing::Publishing;
use crate::reception::Reception;
use crate::settings::Limits;
use crate::topic::Invitations;

/// Identifies a publisher. It is random, and a publisher that is started again gets another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PublisherId(pub u64);

/// Twelve hexadecimal digits.
impl fmt::Display for PublisherId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:012x}", self.0)
    }
}

/// Sends each message to all of its subscribers, by writing it to shared memory once.
///
/// It comes from [`bind`](Self::bind) or from a [`Topic`](crate::Topic), and its [`Limits`] bound
/// its memory. Dropping it frees the address, and the subscribers still receive what was sent.
///
/// It has the calls of a connection's [`Sender`], but passes no file descriptors. A send waits for
/// [`Every`](crate::Delivery::Every) subscribers to make room, and succeeds if there is no
/// subscriber. A send fails with [`Error::Io`] in these cases:
///
/// - The system has no memory for the message.
/// - The system refused to wake a subscriber for the previous message, and refuses again.
/// - A new subscriber could not be admitted for lack of file descriptors, and the messages that are
///   kept for it fill the backlog.
///
/// No subscriber then gets the message, and the publisher still works.
///
/// # New subscribers
/// One background thread in each process admits the new subscribers of all its publishers, so a
/// publisher need not be called for that. No message passes through the thread.
///
/// - If the publisher's process is stopped, [`Subscriber::connect`](crate::Subscriber::connect)
///   waits 50 ms and then returns without an answer. If the publisher later refuses that
///   subscriber, a receive reports the refusal.
/// - While the process is short of file descriptors, the publisher keeps the messages for a
///   subscriber that it cannot yet admit. Sends fail once those fill the backlog.
/// - After a `fork`, either process may go on with the publisher. So new subscribers are not
///   admitted until the publisher's next call in either process, or until a second has passed. A
///   topic's publisher does not make them wait.
///
/// # Untrusted subscribers
/// Who may connect, who is trusted and what a `fork` does are as for a connection. A subscriber is
/// *trusted* if it runs as this process's user or as root, or if [`Options::trust_peer`] is set.
///
/// A hostile subscriber cannot change a message, and can hold the publisher up only as a slow one
/// does. It cannot read what a send left unsent: reserved bytes that are not sent are set to zero,
/// also after a panic. On Linux, a publisher needs `/proc` to hand out read-only memory, and
/// without it refuses untrusted subscribers.
///
/// # Examples
/// ```no_run
/// use ipc_transport_shm_broadcast::{Options, Publisher};
///
/// let mut publisher = Publisher::bind("camera.sock", &Options::default())?;
/// for shade in 0..=255 {
///     publisher.send_with(1920 * 1080, |pixels| pixels.fill(shade))?;
/// }
/// # Ok::<(), ipc_transport_shm_broadcast::Error>(())
/// ```
#[derive(Debug)]
pub struct Publisher(Publishing, PublisherId);

impl Publisher {
    /// Claims `path` as a listener does, with the default [`Limits`]. A dead publisher's path is
    /// taken over. [`Options::on_refusal`] is called for each subscriber that is refused.
    ///
    /// # Errors
    /// [`Error::AddrInUse`] if a live publisher or listener has the path.
    pub fn bind(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        Self::bind_with(path, options, Limits::default())
    }

    /// Like [`bind`](Self::bind), with other bounds on the memory and the subscribers.
    pub fn bind_with(path: impl AsRef<Path>, options: &Options, limits: Limits) -> Result<Self> {
        Self::open(handshake::new_id()?, path.as_ref(), options, limits, |_| Ok(None))
    }

    /// See [`Reception::open`].
    pub(crate) fn open(
        id: u64,
        path: &Path,
        options: &Options,
        limits: Limits,
        invite: impl FnOnce(&mut Desk) -> Result<Option<Invitations>>,
    ) -> Result<Self> {
        let (outlet, reception) = Reception::open(id, path, options, limits, invite)?;
        Ok(Self(Publishing::new(outlet, reception, options), PublisherId(id)))
    }

    /// The id that a subscriber sees in its [`origin`](crate::Subscriber::origin).
    pub fn id(&self) -> PublisherId {
        self.1
    }

    /// The longest message in bytes.
    pub fn max_message(&self) -> usize {
        self.0.max_message()
    }

    /// The size of this publisher's shared memory in bytes. [`Limits`] says what that holds.
    ///
    /// Linux cannot free parts of write-sealed memory, so a publisher shrinks by *moving*: it
    /// copies the messages that it still keeps to new memory. It does so within two seconds of
    /// having more than 2 MiB and at least twice what it needs. Each subscriber lets go of the old
    /// memory at its next receive.
    ///
    /// The move is put off while a subscriber is [untrusted](Self#untrusted-subscribers) or has not
    /// received since the last move, and after a `fork` until the publisher's next call.
    ///
    /// A publisher also moves, during one send, when a trusted [`Recent`](crate::Delivery::Recent)
    /// subscriber asks for more messages than its ring has room for.
    pub fn memory_size(&self) -> usize {
        self.0.memory_size()
    }

    /// Waits until there are at least `count` subscribers.
    ///
    /// # Errors
    /// [`Error::TimedOut`] if there are fewer after `timeout`.
    pub fn wait_for_subscribers(&mut self, count: usize, timeout: Duration) -> Result<()> {
        let deadline = Deadline::after(timeout);
        while self.subscribers()?.len() < count {
            if deadline.has_passed() {
                return Err(Error::timed_out("enough subscribers"));
            }
            self.0.reception.station.wait_for_news(deadline);
        }
        Ok(())
    }

    /// The current subscribers, in the order in which they joined.
    ///
    /// # Examples
    /// ```
    /// # use ipc_transport_shm_broadcast::{Publisher, Result};
    /// fn drop_the_slow(publisher: &mut Publisher) -> Result<()> {
    ///     for subscriber in publisher.subscribers()? {
    ///         if subscriber.lag > 100 {
    ///             publisher.disconnect(subscriber.id);
    ///         }
    ///     }
    ///     Ok(())
    /// }
    /// ```
    pub fn subscribers(&mut self) -> Result<Vec<SubscriberInfo>> {
        self.0.note_use()?;
        Ok(self.0.reception.subscribers())
    }

    /// Drops a subscriber, and says whether it was still there. Its next receive gives an abrupt
    /// [`Error::Disconnected`], and the messages that it holds stay intact.
    pub fn disconnect(&mut self, id: SubscriberId) -> bool {
        self.0.note_use().is_ok() && self.0.reception.station.with(|it| it.desk.disconnect(id))
    }

    ipc_core::send_calls!(pub);
}

impl Sends for Publisher {
    #[inline(always)]
    fn send_half(&mut self) -> &mut (impl SendHalf + ?Sized) {
        &mut self.0
    }

    fn max_message(&self) -> usize {
        self.0.max_message()
    }
}

/// [`Interest::Send`] waits for room for a message of any length. [`Interest::Recv`] waits until a
/// new subscriber has been admitted or refused since the last call of
/// [`subscribers`](Publisher::subscribers).
impl Source for Publisher {
    fn arm(&mut self, interest: Interest) -> Result<Readiness<'_>> {
        match interest {
            Interest::Recv => self.0.note_use().and_then(|()| self.0.reception.arm_for_news()),
            Interest::Send => self.0.arm(),
        }
    }

    #[inline]
    fn ready_hint(&mut self, interest: Interest) -> Hint {
        if interest == Interest::Send { self.0.ready_hint() } else { Hint::Unknown }
    }

    fn receives(&self) -> bool {
        false
    }
}

impl From<Publisher> for Sender {
    fn from(publisher: Publisher) -> Self {
        Self::new(publisher.0)
    }
}

impl End for Publisher {
    fn erase(self) -> Box<dyn DynEnd> {
        Sender::from(self).erase()
    }
}
