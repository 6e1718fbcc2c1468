//! Topics: any number of publishers and subscribers that meet in a folder.
//!
//! Every member has a socket there. A newcomer listens on its own, and then calls those of the other role.
//! So each pair meets, whoever came first. From then on it is a [`Publisher`] and its [`Subscriber`].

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

/// A folder in which any number of publishers and subscribers meet, starting and ending in any order.
///
/// A `Topic` holds only its path and settings, which apply to the members that it opens.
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
    /// Names the topic whose folder is `path`, and makes that folder if it is missing. A new folder is
    /// open to this user alone, unless [`Options::group`] widens it.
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

    /// Has each publisher keep its last `messages`, up to [`Limits::BACKLOG_CEILING`], for subscribers
    /// that come later. They get those first, as far as their [`Delivery`] keeps so many.
    pub fn retain(mut self, messages: usize) -> Self {
        self.limits.retain = messages;
        self
    }

    /// Gives each publisher other bounds on its memory and its subscribers.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = Limits { retain: self.limits.retain, ..limits };
        self
    }

    /// Says that the messages are values of `T`. See [`message_type`](Self::message_type).
    pub fn of<T>(self) -> Self {
        self.message_type(MessageType::of::<T>())
    }

    /// Says what the messages are. A member is refused while one that says otherwise is there. One that
    /// says nothing is never refused.
    pub fn message_type(mut self, message_type: MessageType) -> Self {
        self.message_type = Some(message_type);
        self
    }

    /// Adds a publisher. The subscribers that are there get all that it sends, even if it exits at once.
    ///
    /// # Errors
    /// [`Error::Codec`] if a member has another [type](Self::message_type), and [`Error::Io`] if there
    /// are more subscribers than [`Limits::max_subscribers`], or if one cannot be reached because it has
    /// left hundreds of publishers unheard.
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

    /// Adds a subscriber. From each publisher, now and later, it gets the retained messages and then
    /// those that are sent after this returns. It waits 50 ms at most for one that is stopped.
    ///
    /// Its receives go on when publishers end. They tell once of one that breaks the protocol, refuses
    /// this subscriber or [drops](Publisher::disconnect) it, and then go on with the others.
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
