//! Both ends for tokio. They drive the blocking forms through `arm` and the calls that do not wait.

use std::path::Path;

use ipc_core::readiness::Source;
use ipc_core::{AsyncReceiver, AsyncSender, Deadline, Error, Interest, Message, Options, Result};
use ipc_tokio::{Waiting, sleep_on};

use crate::peer::{SubscriberId, SubscriberInfo};
use crate::publisher::Publisher;
use crate::settings::{Delivery, Limits};
use crate::subscriber::{Joining, Subscriber};
use crate::unless_timed_out;

/// A [`Publisher`] for tokio. Its subscribers may be blocking or async.
///
/// # Cancel safety
/// A send that is cancelled delivers nothing. Cancelling a wait for subscribers loses none.
///
/// # Examples
/// ```no_run
/// use ipc_transport_shm_broadcast::{AsyncPublisher, Options, Result};
///
/// async fn announce() -> Result<()> {
///     let mut publisher = AsyncPublisher::bind("news.sock", &Options::default())?;
///     publisher.wait_for_subscribers(1).await?;
///     publisher.send(b"hello").await
/// }
/// ```
#[derive(Debug)]
pub struct AsyncPublisher {
    /// Dropped first, since the reactor watches a descriptor of the publisher's.
    waiting: Waiting,
    publisher: Publisher,
}

impl AsyncPublisher {
    /// See [`Publisher::bind`].
    pub fn bind(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        Self::bind_with(path, options, Limits::default())
    }

    /// See [`Publisher::bind_with`].
    pub fn bind_with(path: impl AsRef<Path>, options: &Options, limits: Limits) -> Result<Self> {
        let waiting = Waiting::new(Interest::Send, options.get_wait());
        Ok(Self { waiting, publisher: Publisher::bind_with(path, options, limits)? })
    }

    /// The publisher beneath, for its limit and its memory's size.
    pub fn get_ref(&self) -> &Publisher {
        &self.publisher
    }

    /// See [`Publisher::subscribers`].
    pub fn subscribers(&mut self) -> Result<Vec<SubscriberInfo>> {
        self.publisher.subscribers()
    }

    /// See [`Publisher::disconnect`].
    pub fn disconnect(&mut self, id: SubscriberId) -> bool {
        self.publisher.disconnect(id)
    }

    /// Waits until there are at least `count` subscribers.
    pub async fn wait_for_subscribers(&mut self, count: usize) -> Result<()> {
        while self.subscribers()?.len() < count {
            sleep_on(self.publisher.arm(Interest::Recv)?).await?;
        }
        Ok(())
    }

    /// See [`Publisher::try_send`].
    pub fn try_send(&mut self, message: &[u8]) -> Result<bool> {
        self.publisher.try_send(message)
    }

    /// See [`Publisher::send`].
    pub async fn send(&mut self, message: &[u8]) -> Result<()> {
        self.room_for(message.len()).await?;
        self.publisher.send_by(message, Deadline::NOW)
    }

    /// See [`Publisher::send_with`].
    pub async fn send_with(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<()> {
        self.room_for(len).await?;
        self.publisher.send_with(len, fill)
    }

    /// Room lasts until the next send, so that one does not wait.
    async fn room_for(&mut self, len: usize) -> Result<()> {
        Error::check_size(len, self.publisher.max_message())?;
        self.waiting.ready(&mut self.publisher).await?;
        while !self.publisher.has_room() {
            self.waiting.unfinished();
            self.waiting.ready(&mut self.publisher).await?;
        }
        self.waiting.moved(len);
        Ok(())
    }
}

impl AsyncSender for AsyncPublisher {
    fn max_message(&self) -> usize {
        self.publisher.max_message()
    }

    async fn send(&mut self, message: &[u8]) -> Result<()> {
        Self::send(self, message).await
    }

    async fn send_with(&mut self, len: usize, fill: impl FnOnce(&mut [u8]) + Send) -> Result<()> {
        Self::send_with(self, len, fill).await
    }
}

/// A [`Subscriber`] for tokio. Its publisher may be blocking or async.
///
/// # Cancel safety
/// Cancelling a receive loses nothing. Cancelling `connect` ends the subscription.
///
/// # Examples
/// ```no_run
/// use ipc_transport_shm_broadcast::{AsyncSubscriber, Delivery, Options, Result};
///
/// async fn listen() -> Result<()> {
///     let mut news = AsyncSubscriber::connect("news.sock", Delivery::Every, &Options::default()).await?;
///     loop {
///         println!("{} bytes", news.recv().await?.len());
///     }
/// }
/// ```
#[derive(Debug)]
pub struct AsyncSubscriber {
    /// Dropped first, since the reactor watches the subscriber's socket.
    waiting: Waiting,
    subscriber: Subscriber,
}

impl AsyncSubscriber {
    /// See [`Subscriber::connect`].
    pub async fn connect(
        path: impl AsRef<Path>,
        delivery: Delivery,
        options: &Options,
    ) -> Result<Self> {
        let mut joining = Joining::start(path.as_ref(), delivery, options)?;
        loop {
            if let Some(subscriber) = joining.advance()? {
                return Ok(Self {
                    waiting: Waiting::new(Interest::Recv, options.get_wait()),
                    subscriber,
                });
            }
            sleep_on(joining.readiness()).await?;
        }
    }

    /// See [`Subscriber::missed`].
    pub fn missed(&self) -> u64 {
        self.subscriber.missed()
    }

    /// See [`Subscriber::was_dropped`].
    pub fn was_dropped(&self) -> bool {
        self.subscriber.was_dropped()
    }

    /// See [`Subscriber::try_recv`].
    pub fn try_recv(&mut self) -> Result<Option<&[u8]>> {
        self.subscriber.try_recv()
    }

    /// See [`Subscriber::recv`].
    pub async fn recv(&mut self) -> Result<&[u8]> {
        let loan = self.repeat(|it| it.joined(Deadline::NOW)?.borrow(Deadline::NOW)).await?;
        let message = self.subscriber.joined(Deadline::NOW)?.lend(&loan);
        self.waiting.moved(message.len());
        Ok(message)
    }

    /// See [`Subscriber::recv_into`].
    pub async fn recv_into(&mut self, buffer: &mut Vec<u8>) -> Result<()> {
        self.repeat(|it| it.recv_into_by(buffer, Deadline::NOW)).await?;
        self.waiting.moved(buffer.len());
        Ok(())
    }

    /// See [`Subscriber::recv_owned`].
    pub async fn recv_owned(&mut self) -> Result<Message> {
        let message = self.repeat(|it| it.recv_owned_by(Deadline::NOW)).await?;
        self.waiting.moved(message.len());
        Ok(message)
    }

    /// Makes `attempt` whenever the subscriber is ready, until it does not time out.
    async fn repeat<T>(
        &mut self,
        mut attempt: impl FnMut(&mut Subscriber) -> Result<T>,
    ) -> Result<T> {
        loop {
            self.waiting.ready(&mut self.subscriber).await?;
            if let Some(answer) = unless_timed_out(attempt(&mut self.subscriber))? {
                return Ok(answer);
            }
            self.waiting.unfinished();
        }
    }
}

impl AsyncReceiver for AsyncSubscriber {
    async fn recv(&mut self) -> Result<&[u8]> {
        Self::recv(self).await
    }

    async fn recv_into(&mut self, buffer: &mut Vec<u8>) -> Result<()> {
        Self::recv_into(self, buffer).await
    }
}
