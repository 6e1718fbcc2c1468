//! Several client processes that share one server process with a single thread.
//!
//! With `--clients`, the server has its own CPU. It waits in a `WaitSet`, or with `--async` has a
//! task for each client. A transport that cannot join a wait set needs `--wait spin`. The clients
//! share the other CPUs, and each makes the same number of round trips. On a schedule, their sends
//! are spread evenly over the period.
//!
//! `--clients 1` is measured as a plain pair, unless `--idle-clients` is given. The first client's
//! process holds the idle connections. With a low `--rate`, the figure "cores busy" shows what an
//! idle server costs.
//!
//! This process only gives orders. Each part of a round is an order of its own, so that no client
//! is still warming up, or already timing single round trips, while another is timed as a whole.

mod roles;

use std::ffi::OsString;
use std::time::Duration;

use ipc_consumer::server::Clients;
use ipc_consumer::{Fault, stamps};

use self::roles::Part;
pub(crate) use self::roles::{Client, Server};
use super::failure::{Failure, OPENING};
use super::job::{Job, Measurement, Participants, Timing};
use super::link;
use super::parts::{self, Pace, Report};
use super::workers::Workers;
use crate::cores;
use crate::plan::{Case, Plan};

/// The server is the first of the workers.
#[derive(Debug)]
pub(super) struct ClientsAndServer {
    workers: Workers,
    share_a_cpu: bool,
    sequence: u32,
}

impl ClientsAndServer {
    pub(super) fn open(case: Case, plan: &Plan) -> Result<Self, Failure> {
        let (Case { subject, mode, .. }, active) = (case, case.clients as usize);
        let clients = Clients { active, idle: case.idle_clients.unwrap_or(0) as usize };
        let (address, _folder) = link::free_address(subject).map_err(Fault::from)?;
        let mut workers = Workers::new();
        workers.start("the server".into(), plan.pairs[0].consumer, |worker| Server {
            worker,
            subject,
            mode,
            address,
            clients,
        })?;
        let address: OsString = workers.answers(0..1, OPENING)?.remove(0);

        let cores = plan.cores_of_clients(case.clients);
        // The server's stamps are in the order of the connections, so those must come one by one.
        let in_order = if case.rate.is_some() { active - 1 } else { 0 };
        for (index, &core) in cores.iter().enumerate() {
            let (address, lead) = (address.clone(), index as f64 / active as f64);
            let client = |worker| Client {
                worker,
                subject,
                mode,
                address,
                lead,
                clients,
                holds_idle: index == 0,
            };
            workers.start(format!("client {}", index + 1), core, client)?;
            if index < in_order {
                workers.answers::<()>(1 + index..2 + index, OPENING)?;
            }
        }
        workers.answers::<()>([0].into_iter().chain(1 + in_order..1 + active), OPENING)?;
        Ok(Self { workers, share_a_cpu: cores::has_repeats(&cores), sequence: 0 })
    }

    /// Has every client make `count` exchanges.
    fn run_part(
        &mut self,
        job: Job,
        count: u64,
        pace: Pace,
        patience: Duration,
    ) -> Result<Measurement, Failure> {
        let (sequence, start) = (self.sequence, self.workers.common_start());
        self.sequence = sequence.wrapping_add(count as u32);
        let origin = start.instant();
        let stamped = job.is_stamped() && matches!(pace, Pace::Scheduled(_));
        let part = Part { shape: job.shape, sequence, count, pace, start, stamped };
        let mut reports = parts::run(&mut self.workers, part, patience)?;
        let checked = std::mem::take(&mut reports[0].latencies);
        for (client, checked) in reports[1..].iter_mut().zip(checked.chunks(count as usize)) {
            stamps::subtract_from(checked, &mut client.latencies);
        }

        let usages = reports.iter().map(|report| report.usage).collect();
        // A client that had to wait for its CPU is timed from when the first one began.
        let began = reports.iter().skip(1).map(|client| client.began).min().unwrap_or_default();
        let timings = reports.into_iter().skip(1).map(|Report { ended, latencies, .. }| Timing {
            start: origin + began,
            elapsed: ended - began,
            latencies,
            timer_lateness: None,
        });
        Ok(Measurement { timings: timings.collect(), usages })
    }
}

impl Participants for ClientsAndServer {
    fn run(&mut self, job: Job, patience: Duration) -> Result<Measurement, Failure> {
        let pace = job.schedule.map_or(Pace::BackToBack, |mut schedule| {
            schedule.spins = !self.share_a_cpu;
            Pace::Scheduled(schedule)
        });
        self.run_part(job, job.warm, Pace::BackToBack, patience)?;
        let mut timed = self.run_part(job, job.timed, pace, patience)?;
        if job.singles > 0 {
            let singles = self.run_part(job, job.singles, Pace::OneByOne, patience)?;
            for (client, singles) in timed.timings.iter_mut().zip(singles.timings) {
                client.latencies = singles.latencies;
            }
        }
        Ok(timed)
    }

    fn close(self: Box<Self>, patience: Duration) -> Result<(), Failure> {
        self.workers.close(patience)
    }
}
