//! iceoryx2's own publish-subscribe, and not the transport that wraps it: single-threaded ports that
//! are sized to the run, with samples written and read in place and no history.
//!
//! Its subscribers cannot sleep on a sample. So unless they spin, an event service wakes them, as
//! its makers advise. Its publisher has no way to sleep until there is room, and yields instead.

#![allow(unsafe_code)]

use std::time::{Duration, Instant};

use iceoryx2::port::update_connections::UpdateConnections;
use iceoryx2::port::{listener, notifier, publisher, subscriber};
use iceoryx2::prelude::*;
use iceoryx2::service::port_factory::{event, publish_subscribe};
use ipc_consumer::Fault;
use ipc_consumer::series::Series;
use ipc_core::{Deadline, Error, Wait};

use super::ends::{Method, Publish, Setup, Subscribe};
use crate::iceoryx::{node, refused};
use crate::measure::failure::OPENING;

/// How long an adaptive subscriber polls before it sleeps, as the transports do.
const SPIN: Duration = Duration::from_micros(50);

pub(super) struct Iceoryx2;

pub(super) struct Publisher {
    port: publisher::Publisher<ipc::Service, [u8], ()>,
    notifier: Option<notifier::Notifier<ipc::Service>>,
    size: usize,
}

struct Subscriber<'a> {
    port: subscriber::Subscriber<ipc::Service, [u8], ()>,
    listener: listener::Listener<ipc::Service>,
    setup: &'a Setup,
}

type Services =
    (publish_subscribe::PortFactory<ipc::Service, [u8], ()>, event::PortFactory<ipc::Service>);

fn open(setup: &Setup) -> Result<Services, Fault> {
    let node = node(&setup.folder)?;
    let name = "broadcast".try_into().map_err(refused)?;
    let samples = node
        .service_builder(&name)
        .publish_subscribe::<[u8]>()
        .max_nodes(1 + setup.subscribers)
        .max_publishers(1)
        .max_subscribers(setup.subscribers)
        .history_size(0)
        .enable_safe_overflow(false)
        .subscriber_max_buffer_size(setup.backlog())
        .subscriber_max_borrowed_samples(1);
    let events = node
        .service_builder(&name)
        .event()
        .max_nodes(1 + setup.subscribers)
        .max_notifiers(1)
        .max_listeners(setup.subscribers)
        .event_id_max_value(1);
    Ok((samples.open_or_create().map_err(refused)?, events.open_or_create().map_err(refused)?))
}

impl Method for Iceoryx2 {
    type Publisher = Publisher;

    fn publisher(
        setup: &Setup,
        listening: impl FnOnce() -> ipc_core::Result<()>,
    ) -> Result<Self::Publisher, Fault> {
        let (samples, events) = open(setup)?;
        // All subscribers hold the same samples, so it needs no set of them for each.
        let in_use = setup.backlog() + 3;
        let port = samples
            .publisher_builder()
            .initial_max_slice_len(setup.size.max(1))
            .max_loaned_samples(1)
            .override_sample_preallocation(move |_| in_use)
            .backpressure_strategy(BackpressureStrategy::RetryUntilDelivered)
            .create()
            .map_err(refused)?;
        listening()?;
        let deadline = Deadline::after(OPENING);
        while samples.dynamic_config().number_of_subscribers() < setup.subscribers {
            if deadline.has_passed() {
                return Err(Error::timed_out("the subscribers").into());
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        port.update_connections().map_err(refused)?;
        let notifier =
            (setup.mode.wait() != Wait::Spin).then(|| events.notifier_builder().create());
        Ok(Publisher { port, notifier: notifier.transpose().map_err(refused)?, size: setup.size })
    }

    fn subscriber(setup: &Setup) -> Result<impl Subscribe, Fault> {
        let (samples, events) = open(setup)?;
        // The listener comes first, since the publisher counts only the subscribers.
        let listener = events.listener_builder().create().map_err(refused)?;
        let port = samples.subscriber_builder().create().map_err(refused)?;
        Ok(Subscriber { port, listener, setup })
    }
}

impl Publish for Publisher {
    #[inline(always)]
    fn publish(&mut self, series: &mut Series) -> Result<(), Fault> {
        let loan = self.port.loan_slice_uninit(self.size).map_err(refused)?;
        // SAFETY: shared memory starts as zeros, so every byte has a value.
        let mut sample = unsafe { loan.assume_init() };
        series.write(sample.payload_mut());
        sample.send().map_err(refused)?;
        if let Some(notifier) = &self.notifier {
            notifier.notify().map_err(refused)?;
        }
        Ok(())
    }
}

impl Subscribe for Subscriber<'_> {
    #[inline(always)]
    fn check_next(&mut self, check: impl FnOnce(&[u8]) -> Result<(), Fault>) -> Result<(), Fault> {
        let mut since = None;
        loop {
            if let Some(sample) = self.port.receive().map_err(refused)? {
                return check(&sample);
            }
            match self.setup.mode.wait() {
                Wait::Spin => self.setup.pause(),
                Wait::Adaptive if since.get_or_insert_with(Instant::now).elapsed() < SPIN => {
                    self.setup.pause();
                }
                _ => _ = self.listener.blocking_wait(|_| {}).map_err(refused)?,
            }
        }
    }
}
