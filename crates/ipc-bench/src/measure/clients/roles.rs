//! What runs in the server's process and in each client's.

use std::ffi::OsString;
use std::time::{Duration, Instant};

use ipc_consumer::control::{Form, Mode};
use ipc_consumer::cpu::Meter;
use ipc_consumer::server::{ACTIVE, Clients, IDLE, Service};
use ipc_consumer::shape::{Shape, Side};
use ipc_consumer::traffic::Traffic;
use ipc_consumer::way::{Accepting, Way};
use ipc_core::{Deadline, Endpoint};
use serde::{Deserialize, Serialize};

use crate::measure::failure::OPENING;
use crate::measure::parts::{Pace, Report, follow_orders};
use crate::measure::relaunch::Role;
use crate::measure::schedule::{self, Schedule};
use crate::measure::workers::{Moment, Worker};
use crate::subject::Subject;

/// A part of a round: `count` exchanges between the server and each client.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Part {
    pub(super) shape: Shape,
    /// The sequence number of the first message.
    pub(super) sequence: u32,
    pub(super) count: u64,
    pub(super) pace: Pace,
    pub(super) start: Moment,
    /// Whether the server reports its stamps, and each client those of its sends.
    pub(super) stamped: bool,
}

/// Listens at `address`, tells the parent what it bound, and serves `clients`.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Server {
    pub(super) worker: Worker,
    pub(super) subject: Subject,
    pub(super) mode: Mode,
    pub(super) address: OsString,
    pub(super) clients: Clients,
}

impl Role for Server {
    const NAME: &str = "server";

    fn play(self) -> Result<(), String> {
        let Self { worker, subject, mode, address, clients } = self;
        worker.work(|parent| {
            let listening = &mut |bound: &Endpoint| parent.answer(bound.address());
            let deadline = Deadline::after(OPENING);
            let accepting = Accepting { address: &address, deadline, listening };
            let mut server = subject.opener()?.serve(mode, accepting, clients)?;
            follow_orders(parent, |Part { shape, sequence, count, start, stamped, .. }| {
                schedule::wait_until(start.instant(), true)?;
                let meter = Meter::start();
                let latencies = server.serve(Service { shape, sequence, count, stamped })?;
                Ok(Report { usage: meter.read(), latencies, ..Report::default() })
            })
        })
    }
}

/// Connects to the server at `address`, and sends it requests.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Client {
    pub(super) worker: Worker,
    pub(super) subject: Subject,
    pub(super) mode: Mode,
    pub(super) address: OsString,
    /// Its [`Schedule::lead`], which spreads the clients' requests evenly.
    pub(super) lead: f64,
    /// All of the server's clients.
    pub(super) clients: Clients,
    /// Whether this process also holds the idle ones.
    pub(super) holds_idle: bool,
}

impl Role for Client {
    const NAME: &str = "client";

    fn play(self) -> Result<(), String> {
        let Self { worker, subject, mode, address, lead, clients, holds_idle } = self;
        worker.work(|parent| {
            let connect = |mode, label| {
                let mut wire =
                    subject.opener()?.open(Form::plain(mode), Way::Connect(&address), None)?;
                if clients.are_labelled() {
                    wire.send_control(label, Deadline::NEVER)?;
                }
                Ok(wire)
            };
            let idle = (0..clients.idle).filter(|_| holds_idle);
            let idle = idle.map(|_| connect(Mode::Blocking(mode.wait()), IDLE));
            let _idle = idle.collect::<ipc_core::Result<Vec<_>>>()?;
            let mut wire = connect(mode, ACTIVE)?;
            let (wire, mut traffic) = (&mut *wire, None);
            follow_orders(parent, |Part { shape, sequence, count, pace, start, .. }| {
                let start = start.instant();
                shape.check_fits(wire.max_message())?;
                let traffic = Traffic::prepare(&mut traffic, Side::Producer, shape, sequence);
                let mut latencies = match pace {
                    Pace::BackToBack => Vec::new(),
                    // Not zeros, which would leave the pages to be faulted in while the clock runs.
                    Pace::OneByOne => vec![u64::MAX; count as usize],
                    Pace::Scheduled(schedule) => {
                        Schedule { lead, ..schedule }.moments(count, sequence)
                    }
                };
                schedule::wait_until(start, false)?;

                let meter = Meter::start();
                let (mut began, mut spun) = (Instant::now(), Duration::ZERO);
                match pace {
                    Pace::BackToBack => traffic.exchange(wire, count)?,
                    Pace::OneByOne => traffic.time_each(wire, &mut latencies)?,
                    Pace::Scheduled(schedule) => {
                        // The schedule began on time, even if this client woke late.
                        began = start;
                        spun = schedule.follow(wire, traffic, start, &mut latencies)?;
                    }
                }
                let ended = start.elapsed();
                Ok(Report {
                    usage: meter.read().less(spun),
                    began: began - start,
                    ended,
                    latencies,
                })
            })
        })
    }
}
