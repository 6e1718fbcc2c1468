//! Both ends for tokio. They drive the blocking forms through `arm` and the calls that do not wait.

use std::ops::ControlFlow::{Break, Continue};
use std::path::Path;

use ipc_core::Result;
use ipc_core::driving::{AsyncReceives, AsyncSends};
use ipc_core::half::End;
use ipc_core::readiness::{Hint, Source};
use ipc_core::{AsyncReceiver, AsyncSender, DynEnd, Interest, Options, Readiness};
use ipc_tokio::{Async, TaskWait, sleep_on};
use ipc_wait::Policy;

use crate::feed::Origin;
use crate::peer::{SubscriberId, SubscriberInfo};
use crate::publisher::Publisher;
use crate::settings::{Delivery, Limits};
use crate::subscriber::{Opening, Subscriber};
use crate::topic::Topic;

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
pub struct AsyncPublisher(Async<Publisher>);

impl AsyncPublisher {
    /// See [`Publisher::bind`].
    pub fn bind(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        Self::bind_with(path, options, Limits::default())
    }

    /// See [`Publisher::bind_with`].
    pub fn bind_with(path: impl AsRef<Path>, options: &Options, limits: Limits) -> Result<Self> {
        Ok(Self::wrap(Publisher::bind_with(path, options, limits)?, options))
    }

    fn wrap(publisher: Publisher, options: &Options) -> Self {
        Self(Async::wrap(publisher, Policy::of(options), true))
    }

    /// The underlying [`Publisher`], for its `id`, `max_message` and `memory_size`.
    pub fn get_ref(&self) -> &Publisher {
        self.0.get_ref()
    }

    /// See [`Publisher::subscribers`].
    pub fn subscribers(&mut self) -> Result<Vec<SubscriberInfo>> {
        self.sending().1.subscribers()
    }

    /// See [`Publisher::disconnect`].
    pub fn disconnect(&mut self, id: SubscriberId) -> bool {
        self.sending().1.disconnect(id)
    }

    /// Waits until there are at least `count` subscribers.
    pub async fn wait_for_subscribers(&mut self, count: usize) -> Result<()> {
        while self.subscribers()?.len() < count {
            sleep_on(self.sending().1.arm(Interest::Recv)?).await?;
        }
        Ok(())
    }

    ipc_core::async_send_calls!(pub);
}

impl AsyncSends for AsyncPublisher {
    type SendEnd = Publisher;
    type SendWait = TaskWait;

    #[inline(always)]
    fn sending(&mut self) -> (&mut TaskWait, &mut Publisher) {
        self.0.sending()
    }
}

impl AsyncSender for AsyncPublisher {
    fn max_message(&self) -> usize {
        self.get_ref().max_message()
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
pub struct AsyncSubscriber(Async<Subscriber>);

impl AsyncSubscriber {
    /// See [`Subscriber::connect`].
    pub async fn connect(
        path: impl AsRef<Path>,
        delivery: Delivery,
        options: &Options,
    ) -> Result<Self> {
        Self::open(Opening::at_path(path.as_ref(), delivery, options)?, options).await
    }

    async fn open(mut opening: Opening, options: &Options) -> Result<Self> {
        loop {
            opening = match opening.advance()? {
                Break(subscriber) => {
                    return Ok(Self(Async::wrap(subscriber, Policy::of(options), true)));
                }
                Continue(opening) => opening,
            };
            sleep_on(opening.readiness()).await?;
        }
    }

    /// See [`Subscriber::origin`].
    pub fn origin(&self) -> Option<Origin> {
        self.0.get_ref().origin()
    }

    /// See [`Subscriber::publishers`].
    pub fn publishers(&self) -> Vec<Origin> {
        self.0.get_ref().publishers()
    }

    /// See [`Subscriber::missed`].
    pub fn missed(&self) -> u64 {
        self.0.get_ref().missed()
    }

    /// See [`Subscriber::was_dropped`].
    pub fn was_dropped(&self) -> bool {
        self.0.get_ref().was_dropped()
    }

    ipc_core::async_recv_calls!(pub);
}

impl AsyncReceives for AsyncSubscriber {
    type RecvEnd = Subscriber;
    type RecvWait = TaskWait;

    #[inline(always)]
    fn receiving(&mut self) -> (&mut TaskWait, &mut Subscriber) {
        self.0.receiving()
    }
}

impl AsyncReceiver for AsyncSubscriber {}

impl Topic {
    /// [`publisher`](Self::publisher) for tokio.
    pub fn async_publisher(&self) -> Result<AsyncPublisher> {
        Ok(AsyncPublisher::wrap(self.publisher()?, &self.options))
    }

    /// [`subscriber`](Self::subscriber) for tokio. Cancelling it ends the subscription.
    pub async fn async_subscriber(&self, delivery: Delivery) -> Result<AsyncSubscriber> {
        AsyncSubscriber::open(self.start_subscribing(delivery)?, &self.options).await
    }
}

/// Lets both ends join a wait set, as their blocking forms do.
macro_rules! joins_wait_sets {
    ($($end:ty),*) => {$(
        impl Source for $end {
            fn arm(&mut self, interest: Interest) -> Result<Readiness<'_>> {
                self.0.arm(interest)
            }

            fn ready_hint(&mut self, interest: Interest) -> Hint {
                self.0.ready_hint(interest)
            }

            fn receives(&self) -> bool {
                self.0.receives()
            }
        }

        impl End for $end {
            fn erase(self) -> Box<dyn DynEnd> {
                self.0.erase()
            }
        }
    )*};
}

joins_wait_sets!(AsyncPublisher, AsyncSubscriber);
