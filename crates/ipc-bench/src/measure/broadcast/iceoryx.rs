//! iceoryx2's own publish-subscribe, and not the transport that wraps it: single-threaded ports that
//! are sized to the run, with samples written and read in place and no history.
//!
//! Its subscribers cannot sleep on a sample. So unless they spin, an event service wakes them, as
//! its makers advise. Its publisher has no way to sleep until there is room, and yields instead.

#![allow(unsafe_code)]

use std::time::{Duration, Instant};

use iceoryx2::port::update_connections::UpdateConnections;
use ipc_bench_iceoryx::{self as ports, Broadcast, Member, refused};
use ipc_consumer::Fault;
use ipc_consumer::series::Series;
use ipc_core::{Deadline, Error, Wait};

use super::ends::{Method, Publish, Setup, Subscribe};
use crate::measure::failure::OPENING;
use crate::scratch::memory_prefix;

/// How long an adaptive subscriber polls before it sleeps, as the transports do.
const SPIN: Duration = Duration::from_micros(50);

/// The longest that a subscriber sleeps on its listener.
///
/// iceoryx2 0.10 can lose a wake-up. If the listener discards a notifier's datagram and sleeps again
/// before that notifier has marked the event as delivered, every later `notify` sends nothing. A
/// wait that times out clears the mark, and makes the same system calls as one that cannot.
const LONGEST_SLEEP: Duration = Duration::from_millis(100);

pub(super) struct Iceoryx2;

pub(super) struct Publisher {
    port: ports::Publisher,
    notifier: Option<ports::Notifier>,
    size: usize,
}

struct Subscriber<'a> {
    port: ports::Subscriber,
    listener: ports::Listener,
    setup: &'a Setup,
}

fn open(setup: &Setup) -> ipc_core::Result<Broadcast> {
    let member = Member::new(&setup.folder, &memory_prefix(&setup.folder))?;
    member.broadcast(setup.publisher_count() as usize, setup.subscribers, setup.backlog())
}

impl Method for Iceoryx2 {
    type Publisher = Publisher;

    fn publisher(
        setup: &Setup,
        listening: impl FnOnce() -> ipc_core::Result<()>,
    ) -> Result<Self::Publisher, Fault> {
        let services = open(setup)?;
        let port = services.publisher(setup.size)?;
        listening()?;
        let deadline = Deadline::after(OPENING);
        while services.subscribers() < setup.subscribers {
            if deadline.has_passed() {
                return Err(Error::timed_out("the subscribers").into());
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        port.update_connections().map_err(refused)?;
        let notifier = (setup.mode.wait() != Wait::Spin).then(|| services.notifier());
        Ok(Publisher { port, notifier: notifier.transpose()?, size: setup.size })
    }

    fn subscriber(setup: &Setup) -> Result<impl Subscribe, Fault> {
        let (port, listener) = open(setup)?.subscriber()?;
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
                _ => _ = self.listener.timed_wait(|_| {}, LONGEST_SLEEP).map_err(refused)?,
            }
        }
    }
}
