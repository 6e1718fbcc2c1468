//! Any number of publishers and subscribers that meet in a folder.

use std::path::PathBuf;

use ipc_transports::Options;
use ipc_transports::topic::{self, Limits, MessageType};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::broadcast::{Publisher, Subscriber, delivery, limits};
use crate::errors::Outcome;
use crate::exit;
use crate::interpreter::Path;
use crate::options::{self, within};

/// A folder in which any number of publishers and subscribers meet, starting in any order.
///
/// The folder is made if it is missing. retain=N has each publisher keep its last N messages for
/// subscribers that join later. message_type is the (name, size, alignment) of a struct: adding a
/// publisher or subscriber raises ValueError while one that declared another type is in the topic.
/// The other keywords are those of Publisher.
///
/// A Topic holds only these settings, so it needs no closing, and a forked child can use it.
#[pyclass(frozen, module = "ipc_transports")]
pub(crate) struct Topic {
    topic: topic::Topic,
    options: Options,
}

#[pymethods]
impl Topic {
    #[new]
    #[pyo3(signature = (path, *, retain = None, message_type = None, max_subscribers = None, backlog = None, backlog_bytes = None, **options))]
    #[allow(clippy::too_many_arguments, reason = "they are keywords")]
    fn new(
        py: Python<'_>,
        path: Path,
        retain: Option<&Bound<'_, PyAny>>,
        message_type: Option<(String, usize, usize)>,
        max_subscribers: Option<&Bound<'_, PyAny>>,
        backlog: Option<&Bound<'_, PyAny>>,
        backlog_bytes: Option<&Bound<'_, PyAny>>,
        options: Option<&Bound<'_, PyDict>>,
    ) -> Outcome<Self> {
        let (options, limits) =
            (options::prepare(py, options)?, limits(max_subscribers, backlog, backlog_bytes)?);
        let retain =
            retain.map_or(Ok(0), |it| within(0..=Limits::BACKLOG_CEILING, "retain", it))?;
        let topic = py.detach(|| topic::Topic::open(path.0, &options))?;
        let mut topic = topic.limits(limits).retain(retain);
        if let Some((name, size, alignment)) = message_type {
            topic = topic.message_type(MessageType::new(name, size, alignment));
        }
        Ok(Self { topic, options })
    }

    /// Add a Publisher. Existing subscribers get what it sends, even if it exits at once.
    fn publisher(&self, py: Python<'_>) -> Outcome<Publisher> {
        exit::prepare(py)?;
        Ok(Publisher::around(py, py.detach(|| self.topic.publisher())?))
    }

    /// Add a Subscriber, which gets the retained and the later messages of every publisher.
    ///
    /// latest and recent are as for Subscriber. It stays subscribed when publishers close or die.
    #[pyo3(signature = (*, latest = false, recent = None))]
    fn subscriber(
        &self,
        py: Python<'_>,
        latest: bool,
        recent: Option<&Bound<'_, PyAny>>,
    ) -> Outcome<Subscriber> {
        exit::prepare(py)?;
        let delivery = delivery(latest, recent)?;
        Ok(Subscriber::around(py, py.detach(|| self.topic.subscriber(delivery))?, &self.options))
    }

    /// The folder's absolute path.
    #[getter]
    fn path(&self) -> PathBuf {
        self.topic.path().into()
    }

    fn __repr__(&self) -> String {
        format!("<ipc_transports.Topic at {}>", self.topic.path().display())
    }
}
