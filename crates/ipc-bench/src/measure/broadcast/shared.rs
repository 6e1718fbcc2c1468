//! `shm_broadcast`, with messages written in place and subscribers that get every one.

use ipc_consumer::Fault;
use ipc_consumer::series::Series;
use ipc_transports::broadcast::{Delivery, Limits, Publisher, Subscriber, Topic};

use super::ends::{Method, Publish, Setup, Subscribe};
use crate::measure::failure::OPENING;

const SOCKET: &str = "bench.sock";

pub(super) struct ShmBroadcast;

fn topic(setup: &Setup) -> ipc_core::Result<Option<Topic>> {
    setup.publishers.map(|_| Topic::open(setup.folder.join("topic"), &setup.options())).transpose()
}

impl Method for ShmBroadcast {
    /// With the size of its messages.
    type Publisher = (Publisher, usize);

    fn publisher(
        setup: &Setup,
        listening: impl FnOnce() -> ipc_core::Result<()>,
    ) -> Result<Self::Publisher, Fault> {
        let limits = Limits::default().max_subscribers(setup.subscribers);
        let limits = limits.backlog(setup.backlog()).backlog_bytes(usize::MAX);
        let mut publisher = match topic(setup)? {
            Some(topic) => topic.limits(limits).publisher()?,
            None => Publisher::bind_with(setup.folder.join(SOCKET), &setup.options(), limits)?,
        };
        listening()?;
        publisher.wait_for_subscribers(setup.subscribers, OPENING)?;
        Ok((publisher, setup.size))
    }

    fn subscriber(setup: &Setup) -> Result<impl Subscribe, Fault> {
        Ok(match topic(setup)? {
            Some(topic) => topic.subscriber(Delivery::Every)?,
            None => {
                Subscriber::connect(setup.folder.join(SOCKET), Delivery::Every, &setup.options())?
            }
        })
    }
}

impl Publish for (Publisher, usize) {
    #[inline(always)]
    fn publish(&mut self, series: &mut Series) -> Result<(), Fault> {
        Ok(self.0.send_with(self.1, |bytes| series.write(bytes))?)
    }
}

impl Subscribe for Subscriber {
    #[inline(always)]
    fn check_next(&mut self, check: impl FnOnce(&[u8]) -> Result<(), Fault>) -> Result<(), Fault> {
        check(self.recv()?)
    }
}
