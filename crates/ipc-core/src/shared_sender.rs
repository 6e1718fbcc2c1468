//! One sender for many threads.

use std::collections::VecDeque;
use std::io::{self, IoSlice, Write};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, TryLockError};
use std::thread::ThreadId;
use std::time::Duration;
use std::{fmt, thread};

use crate::half::{SendHalf, Sends};
use crate::{Deadline, Error, Result, Sender};

/// How many times a thread yields before it sleeps on a contended lock. Spinning would pull the
/// lock's cache line away from the holder for each message, and waking a sleeper costs the holder a
/// system call.
const YIELDS: u32 = 8;

/// What a [`SharedSender`] does with a message for which the channel has no room.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WhenFull {
    /// It waits, so that nothing is lost.
    #[default]
    Wait,
    /// It drops the message, counts that in [`SharedSender::dropped`], and reports success.
    ///
    /// A socket or a pipe may have taken the beginning of a long message by then. The peer never
    /// receives that, but it takes up room, and if the connection closes right afterwards, the peer
    /// sees an abrupt disconnect.
    Drop,
}

/// Lets any number of threads send through one connection, half or publisher.
///
/// Each thread's messages arrive in the order in which it sent them. When a send returns, its
/// message is in the channel: there is no background thread and nothing to flush. The wrapped
/// sender is dropped with the last clone. As with any lock, a child that is forked while other
/// threads send must not use it.
///
/// As an [`io::Write`], each `write` and each `write!` sends one message, so lines never mix. A
/// write longer than the maximum message length fails. It implements [`Sends`], so `Typed` can wrap
/// it. It cannot receive: if you expect replies, [`split`](crate::Transport::split) the connection
/// and share its sending half.
///
/// # Examples
/// ```
/// use std::io::Write;
///
/// use ipc_core::{SharedSender, Transport};
///
/// fn greet(collector: impl Transport + Send + 'static) {
///     let log = SharedSender::new(collector);
///     for number in 0..8 {
///         let mut log = log.clone();
///         std::thread::spawn(move || writeln!(log, "thread {number} is here"));
///     }
/// }
/// ```
pub struct SharedSender<E = Sender> {
    shared: Arc<Shared<E>>,
    when_full: WhenFull,
    limit: usize,
}

struct Shared<E> {
    place: Mutex<Place<E>>,
    put_back: Condvar,
    dropped: AtomicU64,
}

struct Place<E> {
    /// `None` while a thread has taken the end out to wait for room. The lock is never held for
    /// that long, so the others can keep to their own deadlines.
    end: Option<Box<E>>,
    /// The threads that have found no room, and take the end in this order.
    queue: VecDeque<ThreadId>,
}

impl<E: Sends> SharedSender<E> {
    /// Shares `end`.
    pub fn new(end: E) -> Self {
        let limit = end.max_message();
        let place = Mutex::new(Place { end: Some(Box::new(end)), queue: VecDeque::new() });
        let shared = Arc::new(Shared { place, put_back: Condvar::new(), dropped: 0.into() });
        Self { shared, when_full: WhenFull::Wait, limit }
    }

    /// Sets what a send does when the channel is full, for this handle and for those that are
    /// cloned from it afterwards.
    #[must_use]
    pub fn when_full(self, when_full: WhenFull) -> Self {
        Self { when_full, ..self }
    }

    /// How many messages all handles have dropped because the channel was full.
    pub fn dropped(&self) -> u64 {
        self.shared.dropped.load(Relaxed)
    }

    /// Sends `message`. If the channel is full, it waits or drops the message, as set by
    /// [`when_full`](Self::when_full).
    ///
    /// # Errors
    /// As for [`Transport::send`](crate::Transport::send).
    #[inline]
    pub fn send(&self, message: &[u8]) -> Result<()> {
        self.send_by(message, Deadline::NEVER)
    }

    /// Like [`send`](Self::send), waiting for room until `deadline`.
    #[inline]
    pub fn send_by(&self, message: &[u8], deadline: Deadline) -> Result<()> {
        Error::check_size(message.len(), self.limit)?;
        let mut place = self.shared.lock();
        if let Some(end) = &mut place.end {
            match end.send_by(message, Deadline::NOW) {
                Err(Error::TimedOut { .. }) => {}
                outcome => return outcome,
            }
        }
        if self.when_full == WhenFull::Drop {
            self.shared.dropped.fetch_add(1, Relaxed);
            return Ok(());
        }
        self.shared.wait_and_send(place, message, deadline)
    }
}

impl<E: Sends> Shared<E> {
    #[inline]
    fn lock(&self) -> MutexGuard<'_, Place<E>> {
        for _ in 0..YIELDS {
            match self.place.try_lock() {
                Ok(place) => return place,
                Err(TryLockError::Poisoned(poisoned)) => return poisoned.into_inner(),
                Err(TryLockError::WouldBlock) => thread::yield_now(),
            }
        }
        self.place.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[cold]
    fn wait_and_send(
        &self,
        mut place: MutexGuard<'_, Place<E>>,
        message: &[u8],
        deadline: Deadline,
    ) -> Result<()> {
        let timeout = deadline.remaining().unwrap_or(Duration::MAX);
        let this = thread::current().id();
        place.queue.push_back(this);
        let is_due = |place: &Place<E>| place.end.is_some() && place.queue.front() == Some(&this);
        let waited = self.put_back.wait_timeout_while(place, timeout, |place| !is_due(place));
        let mut place = waited.unwrap_or_else(PoisonError::into_inner).0;
        let end = if is_due(&place) { place.end.take() } else { None };
        place.queue.retain(|&thread| thread != this);
        drop(place);
        match &mut (Taken { end, from: self }).end {
            Some(end) => end.send_by(message, deadline),
            None => Err(Error::timed_out("room to send")),
        }
    }
}

/// Puts the end back, also if its send panics.
struct Taken<'a, E: Sends> {
    end: Option<Box<E>>,
    from: &'a Shared<E>,
}

impl<E: Sends> Drop for Taken<'_, E> {
    fn drop(&mut self) {
        if self.end.is_some() {
            self.from.lock().end = self.end.take();
            self.from.put_back.notify_all();
        }
    }
}

impl<E> Clone for SharedSender<E> {
    fn clone(&self) -> Self {
        Self { shared: Arc::clone(&self.shared), ..*self }
    }
}

impl<E> fmt::Debug for SharedSender<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedSender").field("when_full", &self.when_full).finish_non_exhaustive()
    }
}

impl<E: Sends> SendHalf for SharedSender<E> {
    fn max_message(&self) -> usize {
        self.limit
    }

    fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        Self::send_by(self, message, deadline)
    }
}

impl<E: Sends> Sends for SharedSender<E> {
    fn send_half(&mut self) -> &mut (impl SendHalf + ?Sized) {
        self
    }

    fn max_message(&self) -> usize {
        self.limit
    }
}

/// For the sender, and for a reference to it.
macro_rules! write_messages {
    ($($sender:ty),*) => {$(
        impl<E: Sends> Write for $sender {
            fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
                if !bytes.is_empty() {
                    SharedSender::send(self, bytes)?;
                }
                Ok(bytes.len())
            }

            fn write_vectored(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
                let mut bytes = Vec::new();
                parts.iter().for_each(|part| bytes.extend_from_slice(part));
                self.write(&bytes)
            }

            fn write_fmt(&mut self, text: fmt::Arguments<'_>) -> io::Result<()> {
                self.write_all(fmt::format(text).as_bytes())
            }

            fn flush(&mut self) -> io::Result<()> {
                Ok(())
            }
        }
    )*};
}

write_messages!(SharedSender<E>, &SharedSender<E>);
