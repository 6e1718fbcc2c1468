//! One publisher and many subscribers.

use std::time::Duration;

use ipc_transports::broadcast::{self, Delivery, Limits, SubscriberId};
use ipc_transports::readiness::Source;
use ipc_transports::unfinished;
use ipc_transports::{Deadline, Error, Interest, Options};
use ipc_wait::Policy;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::errors::Outcome;
use crate::exit::has_failed;
use crate::inbox::Inbox;
use crate::interpreter::{Float, Int, Path};
use crate::options::{self, deadline, within};
use crate::receiving::{Form, Reading, Taken};
use crate::sending::{Lengths, Outbox};
use crate::sleep::Sleep;
use crate::slices::{SLICE, in_slices};
use crate::slot::Slot;
use crate::unpickling::{Access, Arrays};
use pyo3::exceptions::PyValueError;

/// Binds a path, and sends each message to all of its subscribers by writing it once.
///
/// A send waits while a subscriber that wants every message has backlog messages (1,024 by default)
/// or backlog_bytes (32 MiB) unread. With no subscriber it succeeds, and after an error nobody gets
/// the message. The publisher admits up to max_subscribers (256 by default). The other keywords are
/// those of Options.
#[pyclass(frozen, weakref, module = "ipc_transports")]
pub(crate) struct Publisher {
    pub(crate) outbox: Outbox<broadcast::Publisher>,
}

/// The limits that these keywords set.
pub(crate) fn limits(
    max_subscribers: Option<&Bound<'_, PyAny>>,
    backlog: Option<&Bound<'_, PyAny>>,
    backlog_bytes: Option<&Bound<'_, PyAny>>,
) -> PyResult<Limits> {
    let mut limits = Limits::default();
    if let Some(count) = max_subscribers {
        limits = limits.max_subscribers(within(0..=usize::MAX, "max_subscribers", count)?);
    }
    if let Some(messages) = backlog {
        limits = limits.backlog(within(1..=Limits::BACKLOG_CEILING, "backlog", messages)?);
    }
    if let Some(bytes) = backlog_bytes {
        limits = limits.backlog_bytes(within(1..=usize::MAX, "backlog_bytes", bytes)?);
    }
    Ok(limits)
}

/// The delivery that these keywords ask for.
pub(crate) fn delivery(latest: bool, recent: Option<&Bound<'_, PyAny>>) -> PyResult<Delivery> {
    match (latest, recent) {
        (false, None) => Ok(Delivery::Every),
        (true, None) => Ok(Delivery::Latest),
        (false, Some(count)) => {
            within(1..=Limits::BACKLOG_CEILING, "recent", count).map(Delivery::Recent)
        }
        (true, Some(_)) => Err(PyValueError::new_err("pass latest or recent, and not both")),
    }
}

impl Publisher {
    pub(crate) fn around(py: Python<'_>, publisher: broadcast::Publisher) -> Self {
        let lengths = Lengths::of_publisher(publisher.max_message());
        Self { outbox: Outbox::new(Slot::new(py, "publisher", publisher), lengths) }
    }
}

#[pymethods]
impl Publisher {
    #[new]
    #[pyo3(signature = (path, *, max_subscribers = None, backlog = None, backlog_bytes = None, **options))]
    fn new(
        py: Python<'_>,
        path: Path,
        max_subscribers: Option<&Bound<'_, PyAny>>,
        backlog: Option<&Bound<'_, PyAny>>,
        backlog_bytes: Option<&Bound<'_, PyAny>>,
        options: Option<&Bound<'_, PyDict>>,
    ) -> Outcome<Self> {
        let (options, limits) =
            (options::prepare(py, options)?, limits(max_subscribers, backlog, backlog_bytes)?);
        let publisher = py.detach(|| broadcast::Publisher::bind_with(path.0, &options, limits))?;
        Ok(Self::around(py, publisher))
    }

    /// Wait until there are at least count subscribers.
    #[pyo3(signature = (count, timeout = None))]
    fn wait_for_subscribers(
        &self,
        py: Python<'_>,
        count: Int<usize>,
        timeout: Option<Float>,
    ) -> Outcome<()> {
        let deadline = deadline(timeout)?;
        self.outbox.slot.in_turns(py, deadline, |mut held| {
            let outcome = held.get().wait_for_subscribers(count.0, Duration::ZERO);
            if matches!(outcome, Err(Error::TimedOut { .. })) && !deadline.has_passed() {
                let mut sleep = Sleep::until(deadline.within(SLICE));
                sleep.add(held.get().arm(Interest::Recv)?);
                // Other threads can send meanwhile.
                drop(held);
                py.detach(|| sleep.run())?;
            }
            outcome
        })
    }

    /// Return a SubscriberInfo for each subscriber, in the order in which they joined.
    fn subscribers(&self, py: Python<'_>) -> Outcome<Vec<SubscriberInfo>> {
        let subscribers = self.outbox.slot.hold(py, Deadline::NEVER)?.get().subscribers();
        let describe = |info: broadcast::SubscriberInfo| SubscriberInfo {
            id: info.id.0,
            latest: info.delivery == Delivery::Latest,
            recent: if let Delivery::Recent(count) = info.delivery { Some(count) } else { None },
            holds_up: info.holds_up,
            lag: info.lag,
            pid: info.pid,
        };
        Ok(subscribers?.into_iter().map(describe).collect())
    }

    /// Disconnect the subscriber with this id, and return whether it was still connected.
    fn disconnect(&self, py: Python<'_>, id: Int<u64>) -> Outcome<bool> {
        Ok(self.outbox.slot.hold(py, Deadline::NEVER)?.get().disconnect(SubscriberId(id.0)))
    }

    /// Stop publishing, and free the path if it has one. The subscribers still receive what was sent.
    fn close(&self, py: Python<'_>) -> Outcome<()> {
        self.outbox.slot.close(py)
    }

    /// Whether the publisher was closed.
    #[getter]
    fn closed(&self) -> bool {
        self.outbox.slot.is_closed()
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<'_, PyTuple>) -> Outcome<()> {
        unfinished::abort_if(has_failed(_exception), || self.close(_exception.py()))
    }
}

/// A subscriber, as Publisher.subscribers() lists it.
#[pyclass(frozen, get_all, module = "ipc_transports")]
pub(crate) struct SubscriberInfo {
    /// The id to pass to Publisher.disconnect().
    id: u64,
    /// Whether the subscriber was opened with latest=True.
    latest: bool,
    /// The subscriber's recent=N, or None.
    recent: Option<usize>,
    /// Whether a send is blocked until this subscriber receives a message.
    holds_up: bool,
    /// How many messages were sent after the last one that it received.
    lag: u64,
    /// The subscriber's process id, or None if the system does not report it.
    pid: Option<u32>,
}

#[pymethods]
impl SubscriberInfo {
    fn __repr__(&self) -> String {
        let Self { id, lag, latest, recent, .. } = *self;
        let plain = if latest { Delivery::Latest } else { Delivery::Every };
        let wants = recent.map_or(plain, Delivery::Recent);
        format!("<ipc_transports.SubscriberInfo {id}: {wants}, {lag} behind>")
    }
}

/// Receives the messages that the publisher at a path sends from now on.
///
/// By default it gets every message, and the publisher waits for it. With latest=True it skips all
/// but the newest unread message, and with recent=N all but the newest N. It then never holds the
/// publisher up. A receive waits when no message is unread.
///
/// The other keywords are those of Options. If no publisher is bound to the path, this raises
/// ConnectionRefusedError, unless wait_for_listener is true. Timeouts, iteration and the
/// publisher's close or death work as for a Connection, but a Topic's subscriber outlives its
/// publishers.
#[pyclass(frozen, weakref, module = "ipc_transports")]
pub(crate) struct Subscriber {
    pub(crate) inbox: Inbox<broadcast::Subscriber, Taken>,
    pub(crate) policy: Policy,
    pub(crate) reading: Reading,
}

impl Subscriber {
    pub(crate) fn around(
        py: Python<'_>,
        subscriber: broadcast::Subscriber,
        options: &Options,
    ) -> Self {
        let access = Access::new(options, Arrays::ReadOnly);
        Self {
            inbox: Inbox::new(Slot::new(py, "subscriber", subscriber)),
            policy: Policy::of(options),
            reading: Reading { access, peer: None, lossless: Form::View },
        }
    }
}

#[pymethods]
impl Subscriber {
    #[new]
    #[pyo3(signature = (path, *, latest = false, recent = None, **options))]
    fn new(
        py: Python<'_>,
        path: Path,
        latest: bool,
        recent: Option<&Bound<'_, PyAny>>,
        options: Option<&Bound<'_, PyDict>>,
    ) -> Outcome<Self> {
        let options = options::prepare(py, options)?;
        let delivery = delivery(latest, recent)?;
        let deadline = Deadline::after(options.get_connect_timeout());
        let subscriber = in_slices(
            py,
            Deadline::NEVER,
            || Ok(()),
            |_| {
                let slice = deadline.within(SLICE).remaining().unwrap_or(SLICE);
                let outcome = broadcast::Subscriber::connect(
                    &path.0,
                    delivery,
                    &options.clone().connect_timeout(slice),
                );
                let may_go_on = match outcome {
                    Err(Error::NoListener { .. }) => options.get_wait_for_listener(),
                    _ => matches!(outcome, Err(Error::TimedOut { .. })),
                };
                if may_go_on && !deadline.has_passed() {
                    Err(Error::timed_out("the publisher"))
                } else {
                    Ok(outcome)
                }
            },
        )?;
        Ok(Self::around(py, subscriber?, &options))
    }

    /// Return how many messages this subscriber has skipped since it joined.
    fn missed(&self, py: Python<'_>) -> Outcome<u64> {
        Ok(self.inbox.slot.hold(py, Deadline::NEVER)?.get().missed())
    }

    /// After the last message, return whether the publisher disconnected this subscriber.
    fn was_dropped(&self, py: Python<'_>) -> Outcome<bool> {
        Ok(self.inbox.slot.hold(py, Deadline::NEVER)?.get().was_dropped())
    }

    /// End the subscription. Calls that wait on other threads raise ClosedError.
    fn close(&self, py: Python<'_>) -> Outcome<()> {
        self.inbox.close(py)
    }

    /// Whether the subscriber was closed on this side.
    #[getter]
    fn closed(&self) -> bool {
        self.inbox.slot.is_closed()
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<'_, PyTuple>) -> Outcome<()> {
        self.close(_exception.py())
    }
}
