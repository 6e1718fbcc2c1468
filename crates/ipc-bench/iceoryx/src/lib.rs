//! Opens the single-threaded ports on which `ipc-bench` measures iceoryx2 directly. Not a stable API.
//!
//! iceoryx2 is generic, so its large set-up code is compiled in the crate that calls it. Here that
//! happens once, optimised for size. Sending and receiving are compiled into the timed loops.

#![cfg(unix)]

use std::fmt::Debug;
use std::io;

use iceoryx2::port::{listener, notifier, publisher, subscriber};
use iceoryx2::prelude::*;
use iceoryx2::service::port_factory::{event, publish_subscribe};
use ipc_core::{Error, Result};

/// A port that sends slices of bytes.
pub type Publisher = publisher::Publisher<ipc::Service, [u8], ()>;
/// A port that receives slices of bytes.
pub type Subscriber = subscriber::Subscriber<ipc::Service, [u8], ()>;
/// A port that wakes the listeners.
pub type Notifier = notifier::Notifier<ipc::Service>;
/// A port to sleep on.
pub type Listener = listener::Listener<ipc::Service>;

/// The error for any of the library's own.
#[cold]
pub fn refused(cause: impl Debug) -> Error {
    Error::io("use iceoryx2", io::Error::other(format!("{cause:?}")))
}

/// One process's place among those that share a folder.
#[derive(Debug)]
pub struct Member(Node<ipc::Service>);

impl Member {
    /// Keeps its files in `folder`, and starts the names of its shared memory with `prefix`.
    pub fn new(folder: &std::path::Path, prefix: &[u8]) -> Result<Self> {
        let mut config = Config::default();
        let root = Path::new(folder.as_os_str().as_encoded_bytes()).map_err(refused)?;
        config.global.set_root_path(&root);
        config.global.prefix = FileName::new(prefix).map_err(refused)?;
        config.global.node.cleanup_dead_nodes_on_creation = false;
        config.global.node.cleanup_dead_nodes_on_destruction = false;
        config.global.service.cleanup_dead_nodes_on_open = false;
        let node =
            NodeBuilder::new().config(&config).signal_handling_mode(SignalHandlingMode::Disabled);
        node.create().map(Self).map_err(refused)
    }

    /// The ports of one side of a ping-pong, which sends `size` bytes on the service `ours`.
    pub fn pair(&self, ours: &str, theirs: &str, size: usize) -> Result<(Publisher, Subscriber)> {
        let service = |name: &str| {
            let name = name.try_into().map_err(refused)?;
            let builder = self.0.service_builder(&name).publish_subscribe::<[u8]>();
            let builder = builder.max_nodes(2).max_publishers(1).max_subscribers(1).history_size(0);
            let builder = builder.subscriber_max_buffer_size(1).enable_safe_overflow(true);
            builder.open_or_create().map_err(refused)
        };
        let publisher = service(ours)?.publisher_builder().initial_max_slice_len(size).create();
        let subscriber = service(theirs)?.subscriber_builder().create();
        Ok((publisher.map_err(refused)?, subscriber.map_err(refused)?))
    }

    /// The services of a broadcast whose `subscribers` may each fall `backlog` messages behind.
    pub fn broadcast(
        &self,
        publishers: usize,
        subscribers: usize,
        backlog: usize,
    ) -> Result<Broadcast> {
        let name = "broadcast".try_into().map_err(refused)?;
        let samples = (self.0.service_builder(&name))
            .publish_subscribe::<[u8]>()
            .max_nodes(publishers + subscribers)
            .max_publishers(publishers)
            .max_subscribers(subscribers)
            .history_size(0)
            .enable_safe_overflow(false)
            .subscriber_max_buffer_size(backlog)
            .subscriber_max_borrowed_samples(1);
        let events = (self.0.service_builder(&name))
            .event()
            .max_nodes(publishers + subscribers)
            .max_notifiers(publishers)
            .max_listeners(subscribers)
            .event_id_max_value(1);
        let samples = samples.open_or_create().map_err(refused)?;
        Ok(Broadcast { samples, events: events.open_or_create().map_err(refused)?, backlog })
    }
}

/// A service for the messages, and one that wakes their subscribers.
#[derive(Debug)]
pub struct Broadcast {
    samples: publish_subscribe::PortFactory<ipc::Service, [u8], ()>,
    events: event::PortFactory<ipc::Service>,
    backlog: usize,
}

impl Broadcast {
    /// The publisher, for messages of `size` bytes.
    pub fn publisher(&self, size: usize) -> Result<Publisher> {
        // All subscribers hold the same samples, so it needs no set of them for each.
        let in_use = self.backlog + 3;
        (self.samples.publisher_builder())
            .initial_max_slice_len(size.max(1))
            .max_loaned_samples(1)
            .override_sample_preallocation(move |_| in_use)
            .backpressure_strategy(BackpressureStrategy::RetryUntilDelivered)
            .create()
            .map_err(refused)
    }

    /// The publisher's port for waking the subscribers.
    pub fn notifier(&self) -> Result<Notifier> {
        self.events.notifier_builder().create().map_err(refused)
    }

    /// The ports of a new subscriber.
    pub fn subscriber(&self) -> Result<(Subscriber, Listener)> {
        // The listener comes first, since the publisher counts only the subscribers.
        let listener = self.events.listener_builder().create().map_err(refused)?;
        Ok((self.samples.subscriber_builder().create().map_err(refused)?, listener))
    }

    /// How many subscribers have come.
    pub fn subscribers(&self) -> usize {
        self.samples.dynamic_config().number_of_subscribers()
    }
}
