//! The sending side.

use std::path::Path;
use std::time::Duration;

use ipc_core::half::{End, SendHalf, Sends};
use ipc_core::readiness::{Hint, Source};
use ipc_core::{Deadline, DynEnd, Error, Interest, Options, Readiness, Result, Sender};

use crate::memory::WritableMemory;
use crate::peer::{SubscriberId, SubscriberInfo};
use crate::publishing::Publishing;
use crate::settings::Limits;
use crate::subscribers::Subscribers;

/// Sends each message to all of its subscribers, by writing it to shared memory once.
///
/// It admits newcomers and notices deaths during its own calls. Dropping it frees the address. The
/// subscribers then receive what was sent, and after that [`Error::Disconnected`], which is `abrupt`
/// if the publisher died or panicked.
///
/// It has the calls of a connection's [`Sender`]. A send waits for [`Every`](crate::Delivery::Every)
/// subscribers to make room, and with no subscriber it succeeds. It gives [`Error::Io`] if the system
/// has no memory for the message, still refuses to wake a subscriber for the last one, or has had no
/// descriptor for a newcomer for a whole backlog. No subscriber then gets the message, and the
/// publisher still works. Reserved bytes that are not sent are set to zero, also after a panic.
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
pub struct Publisher(Publishing);

impl Publisher {
    /// Claims `path` as a listener does, with the default [`Limits`]. A dead publisher's path is
    /// taken over. [`Options::on_refusal`] hears of each newcomer that is turned away.
    ///
    /// # Errors
    /// [`Error::AddrInUse`] if a live publisher or listener has the path.
    pub fn bind(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        Self::bind_with(path, options, Limits::default())
    }

    /// Like [`bind`](Self::bind), with other bounds on the memory and the subscribers.
    pub fn bind_with(path: impl AsRef<Path>, options: &Options, limits: Limits) -> Result<Self> {
        let memory = WritableMemory::create(limits.slots())?;
        let subscribers = Subscribers::open(path.as_ref(), options, limits)?;
        Ok(Self(Publishing::new(memory, subscribers, options)))
    }

    /// The longest message in bytes.
    pub fn max_message(&self) -> usize {
        self.0.max_message()
    }

    /// How many bytes of shared memory the messages have needed so far. It never shrinks.
    pub fn memory_size(&self) -> usize {
        self.0.memory.size()
    }

    /// Waits until there are at least `count` subscribers.
    ///
    /// # Errors
    /// [`Error::TimedOut`] if there are fewer after `timeout`.
    pub fn wait_for_subscribers(&mut self, count: usize, timeout: Duration) -> Result<()> {
        let deadline = Deadline::after(timeout);
        self.0.check(Deadline::NOW)?;
        while self.0.subscribers.writer.members().len() < count {
            if deadline.has_passed() {
                return Err(Error::timed_out("enough subscribers"));
            }
            self.0.check(deadline)?;
        }
        Ok(())
    }

    /// The present subscribers, in the order in which they joined.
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
        self.0.check(Deadline::NOW)?;
        let writer = &self.0.subscribers.writer;
        let listed = writer.members().iter().map(|member| SubscriberInfo {
            id: member.link.id,
            delivery: member.delivery,
            lag: writer.lag(member),
            pid: member.link.pid,
        });
        Ok(listed.collect())
    }

    /// Drops a subscriber, and says whether it was still there. Its next receive gives an abrupt
    /// [`Error::Disconnected`], and the messages that it holds stay intact.
    pub fn disconnect(&mut self, id: SubscriberId) -> bool {
        self.0.subscribers.disconnect(id)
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

/// [`Interest::Send`] waits for room for a message of any length. [`Interest::Recv`] waits for a
/// newcomer, which [`subscribers`](Publisher::subscribers) then admits. Sends admit them too, so that
/// is needed only to answer them promptly.
impl Source for Publisher {
    fn arm(&mut self, interest: Interest) -> Result<Readiness<'_>> {
        match interest {
            Interest::Recv => self.0.subscribers.arm_for_newcomers(),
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
