//! The public type.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use ipc_core::half::{End, Receives, RecvHalf, SendHalf, Sends};
use ipc_core::readiness::{Hint, Source};
use ipc_core::{
    Deadline, DynEnd, Error, Interest, Message, Options, Readiness, Receiver, Result, Sender,
};
use ipc_wait::Policy;

use crate::layout::TAKEN;
use crate::limits::Limits;
use crate::member::Member;
use crate::shared::Shared;

/// A handle to a work queue, with the send and receive calls of a connection.
///
/// Each message goes to one receive, oldest first. A clone is a handle for another thread. Another
/// process gets one by `fork`, or through [`fds`](Self::fds).
///
/// A process that uses the queue can be killed at any moment. The others carry on, and no message
/// is torn or delivered twice. Messages that it had sent still arrive, and those that it had
/// received are lost. The processes share memory, so they must trust each other, and one that is
/// stopped inside a call blocks the others.
///
/// A message of 16 KiB or more is received without a copy, even by `recv_owned`.
/// [The crate's documentation](crate) gives the limits on memory.
///
/// # Examples
/// ```
/// use ipc_queue::{Options, Queue};
///
/// let mut jobs = Queue::new(&Options::default())?;
/// let workers = [jobs.clone(), jobs.clone()].map(|mut jobs| {
///     std::thread::spawn(move || std::iter::from_fn(|| jobs.recv_owned().ok()).count())
/// });
/// for job in 0..100u32 {
///     jobs.send(&job.to_le_bytes())?;
/// }
/// jobs.finish()?;
/// assert_eq!(workers.into_iter().map(|worker| worker.join().unwrap()).sum::<usize>(), 100);
/// # Ok::<(), ipc_queue::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Queue(pub(crate) Member);

impl Queue {
    /// Makes a queue with the [limits of](Limits::of) `options`.
    ///
    /// # Errors
    /// [`Error::Io`] if memory or file descriptors run out.
    pub fn new(options: &Options) -> Result<Self> {
        Self::with_limits(Limits::of(options), options)
    }

    /// Makes a queue with the given `limits`. `options` sets only how this handle waits.
    pub fn with_limits(limits: Limits, options: &Options) -> Result<Self> {
        Ok(Self(Member::new(Shared::create(limits)?, Policy::of(options))))
    }

    /// The descriptors from which another process [opens](Self::from_fds) this queue.
    ///
    /// # Examples
    /// ```
    /// use ipc_core::Transport;
    /// use ipc_queue::{Options, Queue, Result};
    ///
    /// fn offer(queue: &Queue, worker: &mut impl Transport) -> Result<()> {
    ///     worker.send_with_fds(b"jobs", &queue.fds())
    /// }
    ///
    /// fn join(parent: &mut impl Transport) -> Result<Queue> {
    ///     let mut fds = Vec::new();
    ///     parent.recv_with_fds(&mut fds)?;
    ///     Queue::from_fds(fds, &Options::default())
    /// }
    /// ```
    pub fn fds(&self) -> [BorrowedFd<'_>; 2] {
        let shared = self.0.as_opened();
        [shared.space.file.as_fd(), shared.bell.as_fd()]
    }

    /// Opens an existing queue from duplicates of its [`fds`](Self::fds).
    ///
    /// # Errors
    /// [`Error::Protocol`] if the descriptors are not those of a compatible queue, and
    /// [`Error::PermissionDenied`] if another user made the queue and [`Options::trust_peer`] is
    /// off.
    pub fn from_fds(fds: impl IntoIterator<Item = OwnedFd>, options: &Options) -> Result<Self> {
        let Ok([file, bell]) = <[OwnedFd; 2]>::try_from(Vec::from_iter(fds)) else {
            return Err(Error::protocol("a queue has two descriptors, and these are not two"));
        };
        if !options.get_trust_peer() && !ipc_sys::trusts_maker(&file) {
            let advice = "its members can crash each other; set `Options::trust_peer` to join it";
            return Err(Error::permission_denied("another user's queue", advice));
        }
        Ok(Self(Member::new(Shared::open(file.into(), bell.into())?, Policy::of(options))))
    }

    /// Ends the queue for all members. Sends then give [`Error::Disconnected`], and so do receives
    /// once every message has been taken.
    pub fn finish(&mut self) -> Result<()> {
        self.0.finish()
    }

    /// Returns the number of messages in the queue.
    pub fn waiting(&mut self) -> Result<usize> {
        Ok(self.0.shared()?.patient_turn()?.count() as usize)
    }

    /// The longest message in bytes.
    pub fn max_message(&self) -> usize {
        self.0.max_message()
    }

    /// Waits until there is a message or room, as `interest` says. Another member may take it
    /// first.
    #[doc(hidden)]
    pub fn wait_by(&mut self, interest: Interest, deadline: Deadline) -> Result<()> {
        self.0.wait(interest, deadline)
    }

    /// The number of the oldest message that has not been taken. Messages are numbered from 0.
    #[doc(hidden)]
    pub fn next_number(&mut self) -> Result<u64> {
        Ok(self.0.shared()?.patient_turn()?.header(TAKEN))
    }

    /// Takes the message with this number, if it is the oldest that waits.
    #[doc(hidden)]
    pub fn try_recv_numbered(&mut self, number: u64) -> Result<Option<Message>> {
        self.0.take_numbered(number)
    }

    /// Like `send_parts_by`, but with no loan, so that [`Limits::messages`] holds exactly.
    #[doc(hidden)]
    #[inline]
    pub fn send_gathered_by(&mut self, parts: &[&[u8]], deadline: Deadline) -> Result<()> {
        self.0.send_gathered(parts, deadline)
    }

    ipc_core::send_calls!(pub);
    ipc_core::recv_calls!(pub);
}

impl Sends for Queue {
    #[inline]
    fn send_half(&mut self) -> &mut (impl SendHalf + ?Sized) {
        &mut self.0
    }

    fn max_message(&self) -> usize {
        self.0.max_message()
    }
}

impl Receives for Queue {
    #[inline]
    fn recv_half(&mut self) -> &mut (impl RecvHalf + ?Sized) {
        &mut self.0
    }
}

/// Another member may take the message or the room between a readiness report and your call.
impl Source for Queue {
    fn arm(&mut self, interest: Interest) -> Result<Readiness<'_>> {
        match interest {
            Interest::Recv => RecvHalf::arm(&mut self.0),
            Interest::Send => SendHalf::arm(&mut self.0),
        }
    }

    fn ready_hint(&mut self, interest: Interest) -> Hint {
        match interest {
            Interest::Recv => RecvHalf::ready_hint(&mut self.0),
            Interest::Send => SendHalf::ready_hint(&mut self.0),
        }
    }
}

impl From<Queue> for Sender {
    fn from(queue: Queue) -> Self {
        Self::new(queue.0)
    }
}

impl From<Queue> for Receiver {
    fn from(queue: Queue) -> Self {
        Self::new(queue.0)
    }
}

/// Wrapped in an `AnyTransport`, as for a mixed wait set, a queue can only receive.
impl End for Queue {
    fn erase(self) -> Box<dyn DynEnd> {
        Receiver::from(self).erase()
    }
}
