//! The sending side.

use std::hint::spin_loop;
use std::path::Path;
use std::time::Duration;

use ipc_core::readiness::{Hint, Source};
use ipc_core::{Deadline, Error, Interest, Options, Readiness, Result};
use ipc_link::ROOM;
use ipc_sys::SharedBytesMut;
use ipc_wait::{Attempt, Waiter};

use crate::audience::Audience;
use crate::layout::InlineBuffer;
use crate::memory::WritableMemory;
use crate::peer::{SubscriberId, SubscriberInfo};
use crate::settings::Limits;
use crate::sizes::INLINE;
use crate::writer::Link;
use crate::{cpu, pace, unless_timed_out};

/// Sends each message to all of its subscribers, by writing it to shared memory once.
///
/// It admits newcomers and notices deaths during its own calls. Dropping it frees the address. The
/// subscribers then receive what was sent, and after that [`Error::Disconnected`], which is `abrupt`
/// if the publisher died or panicked.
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
pub struct Publisher {
    audience: Audience,
    memory: WritableMemory,
    waiter: Waiter,
    max_message: usize,
    buffer: InlineBuffer,
}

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
        Ok(Self {
            memory: WritableMemory::create(limits.slots())?,
            audience: Audience::open(path.as_ref(), options, limits)?,
            waiter: Waiter::for_memory(options.get_wait()),
            max_message: options.get_max_message(),
            buffer: InlineBuffer([0; INLINE]),
        })
    }

    /// The longest message in bytes.
    pub fn max_message(&self) -> usize {
        self.max_message
    }

    /// How many bytes of shared memory the messages have needed so far. It never shrinks.
    pub fn memory_size(&self) -> usize {
        self.memory.size()
    }

    /// Waits until there are at least `count` subscribers.
    ///
    /// # Errors
    /// [`Error::TimedOut`] if there are fewer after `timeout`.
    pub fn wait_for_subscribers(&mut self, count: usize, timeout: Duration) -> Result<()> {
        let deadline = Deadline::after(timeout);
        self.check(Deadline::NOW)?;
        while self.audience.writer.members().len() < count {
            if deadline.has_passed() {
                return Err(Error::timed_out("enough subscribers"));
            }
            self.check(deadline)?;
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
        self.check(Deadline::NOW)?;
        let writer = &self.audience.writer;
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
        self.audience.disconnect(id)
    }

    /// Sends `message`, waiting for [`Every`](crate::Delivery::Every) subscribers to make room for
    /// as long as it takes. With no subscriber, it succeeds.
    ///
    /// # Errors
    /// [`Error::TooLarge`] past [`Options::max_message`]. [`Error::Io`] if the system has no memory
    /// for it, still refuses to wake a subscriber for the last one, or has had no descriptor for a
    /// newcomer for a whole backlog. No subscriber then gets the message, and the publisher still works.
    #[inline]
    pub fn send(&mut self, message: &[u8]) -> Result<()> {
        self.send_by(message, Deadline::NEVER)
    }

    /// Like [`send`](Self::send), waiting for at most `timeout`.
    #[inline]
    pub fn send_timeout(&mut self, message: &[u8], timeout: Duration) -> Result<()> {
        self.send_by(message, Deadline::after(timeout))
    }

    /// Sends `message` if there is room now, and says whether it did.
    ///
    /// # Errors
    /// As for [`send`](Self::send).
    #[inline]
    pub fn try_send(&mut self, message: &[u8]) -> Result<bool> {
        Ok(unless_timed_out(self.send_by(message, Deadline::NOW))?.is_some())
    }

    /// Like [`send`](Self::send), waiting until `deadline`.
    #[inline]
    pub fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        self.prepare(message.len(), deadline)?;
        if message.len() > INLINE {
            return self.send_pooled(message.len(), |target| {
                target.copy_from(message);
                Some(message.len())
            });
        }
        self.buffer.0[..message.len()].copy_from_slice(message);
        self.audience.writer.publish_inline(self.memory.ring(), &self.buffer, message.len());
        self.finish_send();
        Ok(())
    }

    /// Sends `len` bytes that `fill` writes in place. They are 8-byte aligned, and may hold earlier
    /// messages.
    ///
    /// # Errors
    /// As for [`send`](Self::send).
    #[inline]
    pub fn send_with(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<()> {
        self.send_up_to_by(len, Deadline::NEVER, |bytes| {
            fill(bytes);
            Some(len)
        })
    }

    /// Waits for room until `deadline`, lends `capacity` bytes to `fill`, and sends as many as it
    /// returns, or nothing for `None`. The rest are set to zero, also after a panic, since
    /// subscribers can read all of the memory.
    ///
    /// # Errors
    /// As for [`send`](Self::send). A length past `capacity` gets [`Error::TooLarge`].
    #[inline]
    pub fn send_up_to_by(
        &mut self,
        capacity: usize,
        deadline: Deadline,
        fill: impl FnOnce(&mut [u8]) -> Option<usize>,
    ) -> Result<()> {
        self.prepare(capacity, deadline)?;
        if capacity > INLINE {
            return self.send_pooled(capacity, |target| fill_and_wipe(target.lend(), fill));
        }
        let Some(len) = fill_and_wipe(&mut self.buffer.0[..capacity], fill) else { return Ok(()) };
        Error::check_size(len, capacity)?;
        self.audience.writer.publish_inline(self.memory.ring(), &self.buffer, len);
        self.finish_send();
        Ok(())
    }

    #[inline]
    fn send_pooled(
        &mut self,
        capacity: usize,
        fill: impl FnOnce(SharedBytesMut<'_>) -> Option<usize>,
    ) -> Result<()> {
        let offset = self.audience.writer.find_space(self.memory.ring(), capacity);
        let Some(len) = fill(self.memory.bytes_mut(offset, capacity)?) else { return Ok(()) };
        Error::check_size(len, capacity)?;
        self.audience.writer.publish_pooled(self.memory.ring(), offset, len);
        self.finish_send();
        Ok(())
    }

    /// Whether the next send is sure not to wait.
    #[inline(always)]
    pub(crate) fn has_room(&self) -> bool {
        self.audience.writer.has_room()
    }

    #[inline(always)]
    fn prepare(&mut self, len: usize, deadline: Deadline) -> Result<()> {
        Error::check_size(len, self.max_message)?;
        self.audience.writer.retry_wake_ups()?;
        if self.has_room() { Ok(()) } else { self.wait_for_room(deadline) }
    }

    /// Looking for newcomers after a send keeps the others from waiting for it. The newcomers still
    /// get that message, since nothing has been reclaimed after it.
    #[inline(always)]
    fn finish_send(&mut self) {
        pace::prefetch_to_write(self.memory.ring(), self.audience.writer.next());
        if self.audience.check_is_due() {
            let first = self.audience.writer.next() - 1;
            // The message is out, and no subscriber waits for this. The check stays due.
            let _ = self.audience.check(&self.memory, first, Deadline::NOW);
        }
    }

    fn check(&mut self, deadline: Deadline) -> Result<()> {
        self.audience.check(&self.memory, self.audience.writer.next(), deadline)
    }

    #[inline(never)]
    fn wait_for_room(&mut self, deadline: Deadline) -> Result<()> {
        let Self { audience, memory, waiter, .. } = self;
        let ring = memory.ring();
        if audience.writer.reclaim(ring) && !audience.writer.is_nearly_full() {
            return Ok(());
        }
        if deadline != Deadline::NOW && audience.writer.is_nearly_full() {
            pace::let_room_build_up();
        }
        if audience.writer.reclaim(ring) {
            return Ok(());
        }
        for _ in 0..waiter.opening(deadline) {
            spin_loop();
            if audience.writer.reclaim(ring) {
                waiter.paid();
                return Ok(());
            }
        }
        let shares_cpu = audience.writer.slowest().and_then(|it| cpu::is_here(it.link.page()));
        waiter.wait_on(
            deadline,
            ROOM,
            || shares_cpu,
            |attempt| {
                let next = audience.writer.next();
                match attempt {
                    Attempt::Poll => {}
                    Attempt::Check => audience.check(memory, next, Deadline::NOW)?,
                    Attempt::Sleep if audience.writer.arm(ring) => {}
                    Attempt::Sleep => audience.check(memory, next, deadline)?,
                }
                Ok(audience.find_room(memory)?.then_some(()))
            },
        )
    }
}

/// Calls `fill`, and wipes those of the `bytes` that will not be sent.
#[inline(always)]
fn fill_and_wipe(bytes: &mut [u8], fill: impl FnOnce(&mut [u8]) -> Option<usize>) -> Option<usize> {
    struct Draft<'a> {
        bytes: &'a mut [u8],
        sent: usize,
    }

    impl Drop for Draft<'_> {
        #[inline(always)]
        fn drop(&mut self) {
            if self.sent < self.bytes.len() {
                self.bytes[self.sent..].fill(0);
            }
        }
    }

    let mut draft = Draft { bytes, sent: 0 };
    let len = fill(draft.bytes);
    draft.sent = len.filter(|&len| len <= draft.bytes.len()).unwrap_or(0);
    len
}

/// [`Interest::Send`] waits for room for a message of any length. [`Interest::Recv`] waits for a
/// newcomer, which [`subscribers`](Publisher::subscribers) then admits. Sends admit them too, so that
/// is needed only to answer them promptly.
impl Source for Publisher {
    fn arm(&mut self, interest: Interest) -> Result<Readiness<'_>> {
        match (self.ready_hint(interest), interest) {
            (Hint::Ready, _) => Ok(Readiness::Ready),
            (_, Interest::Recv) => self.audience.arm_for_newcomers(),
            _ => self.audience.arm_for_room(&self.memory, self.waiter.never_sleeps()),
        }
    }

    #[inline]
    fn ready_hint(&mut self, interest: Interest) -> Hint {
        let writer = &mut self.audience.writer;
        match interest {
            Interest::Recv => Hint::Unknown,
            _ if writer.has_room() || writer.reclaim(self.memory.ring()) => Hint::Ready,
            _ => cpu::hint(writer.slowest().and_then(|it| cpu::is_here(it.link.page()))),
        }
    }

    fn receives(&self) -> bool {
        false
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        self.audience.close(&self.memory);
    }
}

#[cfg(any(feature = "json", feature = "postcard"))]
impl ipc_core::typed::SendBytes for Publisher {
    #[inline]
    fn send_bytes(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        self.send_by(message, deadline)
    }
}
