//! Topics: any number of publishers and subscribers that meet in a folder.
//!
//! Every member, which is a publisher or a subscriber, has a socket there. A new member listens on
//! its own, and then connects to those of the other role. So each pair meets, whichever came first,
//! and then works as a [`Publisher`] and its [`Subscriber`]. [`crate::protocol`] describes the
//! folder.

mod door;
mod folder;
mod invitations;
mod message_type;
mod name;
mod status;

use std::path::Path;

use ipc_core::{Error, Options, Result};

pub(crate) use self::door::Door;
use self::folder::Folder;
pub(crate) use self::invitations::Invitations;
pub use self::message_type::MessageType;
use self::name::{Name, Role};
pub use self::status::{Activity, PublisherStatus, SubscriberStatus, TopicStatus, inspect};
use crate::feeds::{Feeds, Source};
use crate::publisher::Publisher;
use crate::settings::{Delivery, Limits};
use crate::subscriber::{Opening, Subscriber};

/// A folder in which any number of publishers and subscribers meet, starting and ending in any
/// order.
///
/// A `Topic` holds only its path and settings, which apply to the *members* that it opens: its
/// publishers and subscribers. Each publisher has its own [`Limits`].
///
/// # Limits
/// | Limit | When it is reached |
/// |---|---|
/// | An idle topic takes up to ten file descriptors in a process that has a publisher and a subscriber, and two more for each further publisher. | The call that needs a descriptor fails with an error that names `ulimit -n`. A subscriber still receives from the publishers that it has. |
/// | While a subscriber does not receive, new publishers queue at its socket. The queue holds a quarter of the subscriber's `ulimit -n`, from 16 to 4,096, or 4,096 for root. | If that subscriber is [`Delivery::Every`], [`publisher`](Self::publisher) fails. Otherwise the publisher calls [`Options::on_refusal`], and keeps trying to connect while it lives. If it ends first, the subscriber does not count its messages as missed. |
/// | A forked child that takes a publisher over knows only the subscribers from before the fork. | The subscribers that the parent has admitted since the fork lose that publisher. A daemon should open its publishers after it forks. |
///
/// # Examples
/// ```
/// use ipc_transport_shm_broadcast::{Delivery, Options, Topic};
///
/// # let folder = tempfile::tempdir().unwrap();
/// let topic = Topic::open(folder.path().join("settings"), &Options::default())?;
/// let mut publisher = topic.clone().retain(1).publisher()?;
/// publisher.send(b"speed=2")?;
///
/// // Later, and usually in another process:
/// let mut subscriber = topic.subscriber(Delivery::Latest)?;
/// assert_eq!(subscriber.recv()?, b"speed=2");
/// assert_eq!(subscriber.origin().map(|origin| origin.id), Some(publisher.id()));
/// # Ok::<(), ipc_transport_shm_broadcast::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Topic {
    folder: Folder,
    pub(crate) options: Options,
    limits: Limits,
    message_type: Option<MessageType>,
}

impl Topic {
    /// Opens the topic whose folder is `path`, and creates that folder if it is missing. A new
    /// folder is open to this user alone, unless [`Options::group`] shares it with a group.
    ///
    /// # Errors
    /// [`Error::InvalidAddress`] if `path` cannot be a folder, and [`Error::PermissionDenied`].
    pub fn open(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        let folder = Folder::open(path.as_ref(), options)?;
        let options = folder.widen(options.clone());
        Ok(Self { folder, options, limits: Limits::default(), message_type: None })
    }

    /// The folder's absolute path.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Has each publisher keep its last `messages`, up to [`Limits::BACKLOG_CEILING`], for
    /// subscribers that come later. A later subscriber gets those first: all of them with
    /// [`Delivery::Every`], and otherwise as many as its [`Delivery`] keeps.
    pub fn retain(mut self, messages: usize) -> Self {
        self.limits.retain = messages;
        self
    }

    /// Sets the bounds on the memory and the subscribers of each publisher that this `Topic` opens.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = Limits { retain: self.limits.retain, ..limits };
        self
    }

    /// Declares that the messages are values of `T`. See [`message_type`](Self::message_type).
    pub fn of<T>(self) -> Self {
        self.message_type(MessageType::of::<T>())
    }

    /// Declares the type of the messages. A new member is refused while the topic has a live member
    /// that declared another type. A member that declares no type is never refused for that.
    pub fn message_type(mut self, message_type: MessageType) -> Self {
        self.message_type = Some(message_type);
        self
    }

    /// Adds a publisher. The existing subscribers can receive from its first message on, even if
    /// its process exits at once.
    ///
    /// # Errors
    /// [`Error::Codec`] if a member has another [type](Self::message_type), and [`Error::Io`] if
    /// there are more subscribers than [`Limits::max_subscribers`], or if a [`Delivery::Every`]
    /// subscriber has not received for so long that its [queue of new publishers](Self#limits) is
    /// full.
    pub fn publisher(&self) -> Result<Publisher> {
        if self.limits.retain > Limits::BACKLOG_CEILING {
            return Err(Error::unsupported(format_args!(
                "a publisher cannot retain {} messages; choose up to {}",
                self.limits.retain,
                Limits::BACKLOG_CEILING
            )));
        }
        let seat = self.folder.seat(Name::new(Role::Publisher)?, self.message_type.as_ref())?;
        let (id, path) = (seat.name().id, seat.path());
        Publisher::open(id, &path, &self.options, self.limits, |desk| {
            Invitations::send(seat, desk).map(Some)
        })
    }

    /// Adds a subscriber. From each publisher, now and later, it gets the retained messages and
    /// then those that are sent after this returns. It waits 50 ms at most for a publisher whose
    /// process is stopped.
    ///
    /// A receive does not fail because publishers end. If a publisher breaks the protocol, refuses
    /// this subscriber or [drops](Publisher::disconnect) it, one receive returns an error, and
    /// later ones go on with the other publishers.
    ///
    /// # Errors
    /// [`Error::Codec`] if a member has another [type](Self::message_type), [`Error::Io`] if a
    /// publisher is at its [limit](Limits::max_subscribers), and [`Error::PermissionDenied`].
    pub fn subscriber(&self, delivery: Delivery) -> Result<Subscriber> {
        self.start_subscribing(delivery)?.finish()
    }

    pub(crate) fn start_subscribing(&self, delivery: Delivery) -> Result<Opening> {
        let sleeps = self.options.get_wait() != ipc_core::Wait::Spin;
        let name = Name::new(Role::Subscriber { delivery: delivery.check()?, sleeps })?;
        let seat = self.folder.seat(name, self.message_type.as_ref())?;
        let (door, joining) = Door::open(seat, delivery, &self.options)?;
        let feeds = Feeds::new(Source::Topic(Box::new(door)), joining, delivery, &self.options);
        Ok(Opening::asking(feeds, &self.options))
    }
}
