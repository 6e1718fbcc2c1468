//! The receiving side.

use std::path::Path;
use std::time::Duration;

use ipc_core::half::{End, Receives, RecvHalf};
use ipc_core::readiness::{Hint, Source};
use ipc_core::{Deadline, DynEnd, Error, Interest, Message, Options, Readiness, Receiver, Result};
use ipc_link::rendezvous::inet::Lookup;
use ipc_link::rendezvous::{Dialer, Greeting, Hello};
use ipc_link::{MESSAGE, is_shortage};
use ipc_sys as sys;
use rustix::net::{Shutdown, shutdown};

use crate::handshake::{self, CONNECT_GRACE, INFO};
use crate::settings::Delivery;
use crate::subscription::{Answer, Subscription};
use crate::unless_timed_out;

/// Receives a [`Publisher`](crate::Publisher)'s messages. Dropping it ends the subscription.
///
/// It has the calls of a connection's [`Receiver`]. No message that it lends or that is kept holds
/// the publisher up. `recv_owned` lends up to four at a time from shared memory, and copies further
/// ones and those of up to 112 bytes. A message past this side's [`Options::max_message`] gets
/// [`Error::TooLarge`], and is skipped.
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

/// A subscriber's receiving half, from its hello on.
#[derive(Debug)]
struct Subscribing {
    /// `None` until the publisher answers, and for good if it refuses.
    subscription: Option<Subscription>,
    /// The hello. It keeps the socket open for an event loop, also after a refusal.
    greeting: Greeting,
    /// The answer, while there is too little memory to map it.
    answer: Option<Answer>,
    has_failed: bool,
    delivery: Delivery,
    options: Options,
}

impl Subscriber {
    /// Subscribes to the publisher at `path`, for the messages that are sent after this returns.
    /// It takes about 10 ms at most, even if the publisher is busy or idle. With
    /// [`Options::wait_for_listener`], it first waits for a publisher to appear.
    ///
    /// # Errors
    /// [`Error::NoListener`] if there is no publisher, and [`Error::Protocol`] if another transport
    /// listens there. A publisher at its [limit](crate::Limits::max_subscribers) refuses with
    /// [`Error::Io`]. It answers only during its own calls, so if it is idle now, the first receive
    /// gives that error.
    pub fn connect(path: impl AsRef<Path>, delivery: Delivery, options: &Options) -> Result<Self> {
        let mut joining = Joining::start(path.as_ref(), delivery, options)?;
        loop {
            if let Some(subscriber) = joining.advance()? {
                return Ok(subscriber);
            }
            sys::sleep_on(joining.readiness())?;
        }
    }

    /// What this subscriber asked for.
    pub fn delivery(&self) -> Delivery {
        self.0.delivery
    }

    /// How many messages it has skipped since it joined, up to the last one that it received.
    /// [`Delivery::Every`] skips only those past its own [`Options::max_message`].
    pub fn missed(&self) -> u64 {
        self.0.subscription.as_ref().map_or(0, Subscription::missed)
    }

    /// After [`Error::Disconnected`]: whether the publisher [dropped](crate::Publisher::disconnect)
    /// this subscriber, which has then not received all that was sent.
    pub fn was_dropped(&self) -> bool {
        self.0.subscription.as_ref().is_some_and(Subscription::was_dropped)
    }

    ipc_core::recv_calls!(pub);
}

impl Receives for Subscriber {
    #[inline(always)]
    fn recv_half(&mut self) -> &mut (impl RecvHalf + ?Sized) {
        &mut self.0
    }
}

/// [`Interest::Recv`] waits for a message, or for the end.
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

impl Subscribing {
    #[inline(always)]
    fn joined(&mut self, deadline: Deadline) -> Result<&mut Subscription> {
        if self.subscription.is_none() {
            self.join(deadline)?;
        }
        self.subscription.as_mut().ok_or_else(Error::cut_off)
    }

    /// Whether the publisher has yet to answer.
    fn is_waiting(&self) -> bool {
        self.subscription.is_none() && self.answer.is_none() && !self.has_failed
    }

    /// Waits for the publisher's answer. Any error but a timeout or a shortage is final.
    #[cold]
    fn join(&mut self, deadline: Deadline) -> Result<()> {
        if self.has_failed {
            return Ok(());
        }
        match self.try_to_join(deadline) {
            Err(error) if !is_shortage(&error) && !matches!(error, Error::TimedOut { .. }) => {
                (self.answer, self.has_failed) = (None, true);
                // The publisher must not wait for a subscriber that has failed. If the socket cannot
                // be shut down, it has ended already.
                let _ = shutdown(&*self.greeting.socket, Shutdown::Write);
                // A publisher that closes answers first.
                Err(if matches!(error, Error::Disconnected { .. }) {
                    Error::cut_off()
                } else {
                    error
                })
            }
            outcome => outcome,
        }
    }

    fn try_to_join(&mut self, deadline: Deadline) -> Result<()> {
        loop {
            if let Some(answer) = &self.answer {
                self.subscription = Some(Subscription::join(answer, self.delivery)?);
                self.answer = None;
                // A forked child may have got this far without the socket, and now owns it.
                sys::borrow(&*self.greeting.socket);
                return Ok(());
            } else if let Some(session) = self.greeting.answer(&self.options)? {
                self.answer = Some(Answer::new(session)?);
            } else if deadline.has_passed() {
                return Err(Error::timed_out(MESSAGE));
            } else {
                sys::wait_for(&*self.greeting.socket, Interest::Recv, deadline)?;
            }
        }
    }
}

impl RecvHalf for Subscribing {
    #[inline]
    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        self.joined(deadline)?.recv(deadline)
    }

    #[inline]
    fn recv_into_by(&mut self, buffer: &mut Vec<u8>, deadline: Deadline) -> Result<()> {
        self.joined(deadline)?.recv_into(buffer, deadline)
    }

    fn recv_owned_by(&mut self, deadline: Deadline) -> Result<Message> {
        self.joined(deadline)?.recv_owned(deadline)
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        let (socket, is_waiting) = (&*self.greeting.socket, self.is_waiting());
        match &mut self.subscription {
            Some(subscription) => subscription.arm(),
            None if !is_waiting || sys::has_input(socket) => Ok(Readiness::Ready),
            None => Ok(Readiness::wait_for(sys::borrow(socket), Interest::Recv)),
        }
    }

    #[inline]
    fn ready_hint(&mut self) -> Hint {
        self.subscription.as_ref().map_or(Hint::Unknown, Subscription::ready_hint)
    }
}

/// The steps of `connect`, none of which blocks.
pub(crate) struct Joining {
    dialer: Dialer,
    hello: Hello,
    delivery: Delivery,
    options: Options,
    /// Once the hello is sent: the subscriber, and the end of its [`CONNECT_GRACE`].
    greeted: Option<(Subscribing, Duration)>,
}

impl Joining {
    pub(crate) fn start(path: &Path, delivery: Delivery, options: &Options) -> Result<Self> {
        let mut hello = Hello::new(&INFO, options)?;
        hello.detail = handshake::request(delivery);
        let deadline = Deadline::after(options.get_connect_timeout());
        let dialer = Dialer::new(&INFO, path.as_os_str(), options, deadline, Lookup::now)?;
        Ok(Self { dialer, hello, delivery, options: options.clone(), greeted: None })
    }

    /// The subscriber, once it has an answer or is sure to be found by the next send.
    pub(crate) fn advance(&mut self) -> Result<Option<Subscriber>> {
        let (subscriber, grace_end) = match &mut self.greeted {
            Some(greeted) => greeted,
            none => {
                let Some(socket) = self.dialer.try_finish()? else { return Ok(None) };
                let greeting = Greeting::send(socket, self.hello)?;
                let (delivery, options) = (self.delivery, self.options.clone());
                let subscriber = Subscribing {
                    subscription: None,
                    greeting,
                    answer: None,
                    has_failed: false,
                    delivery,
                    options,
                };
                none.insert((subscriber, sys::coarse_now() + CONNECT_GRACE))
            }
        };
        unless_timed_out(subscriber.join(Deadline::NOW))?;
        let done = !subscriber.is_waiting() || sys::coarse_now() >= *grace_end;
        Ok(self.greeted.take_if(|_| done).map(|(subscriber, _)| Subscriber(subscriber)))
    }

    /// What to sleep on until the next step.
    pub(crate) fn readiness(&self) -> Readiness<'_> {
        let Some((subscriber, _)) = &self.greeted else { return self.dialer.readiness() };
        Readiness::wait_for(sys::borrow(&*subscriber.greeting.socket), Interest::Recv)
            .recheck_in(Some(Duration::from_millis(1)))
    }
}
