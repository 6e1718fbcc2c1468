//! The receiving side.

use std::ops::ControlFlow::{self, Break, Continue};
use std::path::Path;
use std::time::Duration;

use ipc_core::half::{End, Receives, RecvHalf};
use ipc_core::readiness::{Hint, Source};
use ipc_core::{Deadline, DynEnd, Error, Interest, Options, Readiness, Receiver, Result};
use ipc_link::rendezvous::Dialer;
use ipc_link::rendezvous::inet::Lookup;
use ipc_sys as sys;

use crate::feed::Origin;
use crate::feeds::{self, Feeds};
use crate::handshake::{CONNECT_GRACE, INFO};
use crate::joining::Joining;
use crate::settings::Delivery;
use crate::subscribing::Subscribing;

/// Receives the messages of one [`Publisher`](crate::Publisher), or of all those of a
/// [`Topic`](crate::Topic). Dropping it ends the subscription.
///
/// It has the calls of a connection's [`Receiver`], but receives no file descriptors. A message
/// that is lent or owned is never overwritten, and holding it does not hold the publisher up.
/// `recv_owned` returns up to four messages at a time in place in shared memory. It copies any
/// further ones, and those of up to 112 bytes. A message longer than this side's
/// [`Options::max_message`] gives [`Error::TooLarge`], and is skipped.
///
/// An owned message can outlive its subscriber. On Linux it then holds only its own pages. On other
/// systems it keeps the publisher's whole memory mapped.
///
/// # Examples
/// ```no_run
/// use ipc_transport_shm_broadcast::{Delivery, Options, Subscriber};
///
/// let mut viewer = Subscriber::connect("camera.sock", Delivery::Latest, &Options::default())?;
/// while let Ok(frame) = viewer.recv() {
///     println!("{} bytes", frame.len());
/// }
/// println!("skipped {} frames", viewer.missed());
/// # Ok::<(), ipc_transport_shm_broadcast::Error>(())
/// ```
#[derive(Debug)]
pub struct Subscriber(Subscribing);

impl Subscriber {
    /// Subscribes to the publisher at `path`, for the messages that are sent after this returns. If
    /// the publisher does not answer within 50 ms, as when its process is stopped, this returns
    /// without the answer and no message is lost by that. With [`Options::wait_for_listener`], it
    /// first waits for a publisher to appear.
    ///
    /// # Errors
    /// [`Error::NoListener`] if there is no publisher, and [`Error::Protocol`] if another transport
    /// listens there. A publisher at its [limit](crate::Limits::max_subscribers) refuses with
    /// [`Error::Io`]. If the refusal comes after this has returned, a receive gives that error.
    pub fn connect(path: impl AsRef<Path>, delivery: Delivery, options: &Options) -> Result<Self> {
        Opening::at_path(path.as_ref(), delivery, options)?.finish()
    }

    /// What this subscriber asked for.
    pub fn delivery(&self) -> Delivery {
        self.0.feeds.delivery
    }

    /// How many messages it has skipped since it joined, up to the last one that it received from
    /// each publisher. [`Delivery::Every`] skips only those past its own [`Options::max_message`].
    pub fn missed(&self) -> u64 {
        self.0.feeds.missed()
    }

    /// The publisher of the last message that was received, or `None` before the first.
    pub fn origin(&self) -> Option<Origin> {
        self.0.origin
    }

    /// The live publishers, as this subscriber knew them at its last receive.
    pub fn publishers(&self) -> Vec<Origin> {
        self.0.feeds.origins()
    }

    /// After [`Error::Disconnected`]: whether a publisher [dropped](crate::Publisher::disconnect)
    /// this subscriber, which has then not received all that was sent.
    pub fn was_dropped(&self) -> bool {
        self.0.feeds.was_dropped()
    }

    ipc_core::recv_calls!(pub);
}

impl Receives for Subscriber {
    #[inline(always)]
    fn recv_half(&mut self) -> &mut (impl RecvHalf + ?Sized) {
        &mut self.0
    }
}

/// [`Interest::Recv`] waits for a message, or for the subscription to end.
impl Source for Subscriber {
    fn arm(&mut self, interest: Interest) -> Result<Readiness<'_>> {
        match interest {
            Interest::Recv => self.0.arm(),
            Interest::Send => Err(Error::unsupported("a subscriber only receives")),
        }
    }

    #[inline]
    fn ready_hint(&mut self, interest: Interest) -> Hint {
        if interest == Interest::Recv { self.0.ready_hint() } else { Hint::Unknown }
    }
}

impl From<Subscriber> for Receiver {
    fn from(subscriber: Subscriber) -> Self {
        Self::new(subscriber.0)
    }
}

impl End for Subscriber {
    fn erase(self) -> Box<dyn DynEnd> {
        Receiver::from(self).erase()
    }
}

/// The steps of subscribing, none of which blocks.
pub(crate) enum Opening {
    Dialing(Box<Dialer>, Delivery, Options),
    /// The subscriber has sent its hellos, and waits for the answers until this time of the coarse
    /// clock.
    Asking(Box<Subscriber>, Duration),
}

impl Opening {
    pub(crate) fn at_path(path: &Path, delivery: Delivery, options: &Options) -> Result<Self> {
        let deadline = Deadline::after(options.get_connect_timeout());
        let dialer = Dialer::new(&INFO, path.as_os_str(), options, deadline, Lookup::now)?;
        Ok(Self::Dialing(Box::new(dialer), delivery.check()?, options.clone()))
    }

    pub(crate) fn asking(feeds: Feeds, options: &Options) -> Self {
        let subscriber = Subscriber(Subscribing::new(feeds, options));
        Self::Asking(Box::new(subscriber), sys::coarse_now() + CONNECT_GRACE)
    }

    /// Takes one step. Returns `Break` with the subscriber once each publisher has answered or
    /// timed out.
    pub(crate) fn advance(self) -> Result<ControlFlow<Subscriber, Self>> {
        match self {
            Self::Dialing(mut dialer, delivery, options) => {
                let Some(socket) = dialer.try_finish()? else {
                    return Ok(Continue(Self::Dialing(dialer, delivery, options)));
                };
                let joining = Joining::ask(socket, delivery, 0, &options)?;
                let source = feeds::Source::Path(joining.socket().clone());
                Self::asking(Feeds::new(source, vec![joining], delivery, &options), &options)
                    .advance()
            }
            Self::Asking(mut subscriber, until) => {
                subscriber.0.feeds.hear_answers(true)?;
                let is_done =
                    subscriber.0.feeds.unanswered().is_none() || sys::coarse_now() >= until;
                Ok(if is_done {
                    Break(*subscriber)
                } else {
                    Continue(Self::Asking(subscriber, until))
                })
            }
        }
    }

    /// What to sleep on until the next step.
    pub(crate) fn readiness(&self) -> Readiness<'_> {
        match self {
            Self::Dialing(dialer, ..) => dialer.readiness(),
            Self::Asking(subscriber, _) => {
                subscriber.0.feeds.unanswered().map_or(Readiness::Ready, |socket| {
                    Readiness::wait_for(sys::borrow(socket), Interest::Recv)
                        .recheck_in(Some(CONNECT_GRACE / 8))
                })
            }
        }
    }

    /// Takes the steps, sleeping between them.
    pub(crate) fn finish(mut self) -> Result<Subscriber> {
        loop {
            self = match self.advance()? {
                Break(subscriber) => return Ok(subscriber),
                Continue(opening) => opening,
            };
            sys::sleep_on(self.readiness())?;
        }
    }
}
