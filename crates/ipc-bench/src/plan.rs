//! What a run is to measure.

use std::time::Duration;

use ipc_consumer::control::Mode;
use ipc_consumer::listen::Call;
use ipc_consumer::traffic::{Shape, Workload};

use crate::cores::Pair;
use crate::results::{self, Config};
use crate::subject::Subject;

/// A whole run.
#[derive(Debug)]
pub(crate) struct Plan {
    /// One for each row of the results.
    pub cases: Vec<Case>,
    /// How much to measure for each.
    pub amount: Amount,
    /// The CPUs of each pair that runs at once. Never empty.
    pub pairs: Vec<Pair>,
    /// Round trips a second, if they are sent on a schedule.
    pub rate: Option<f64>,
    /// How to reach a consumer that the user started.
    pub connect: Option<Call>,
    /// Whether to count system calls afterwards.
    pub syscalls: bool,
    /// How long the CPUs are kept busy before measuring.
    pub warm_up: Duration,
    /// How long a round may overrun before its consumer counts as hung.
    pub timeout: Duration,
}

/// One configuration.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Case {
    /// The transport.
    pub subject: Subject,
    /// How both sides wait.
    pub mode: Mode,
    /// The messages.
    pub shape: Shape,
}

/// How much is measured for one result, over all its rounds.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Amount {
    /// This many round trips or messages.
    Count(u64),
    /// As many as fit in this time.
    Time(Duration),
}

impl Plan {
    /// How `case` is named in the results.
    pub(crate) fn config(&self, case: &Case) -> Config {
        Config {
            transport: case.subject.name().to_owned(),
            workload: match case.shape.workload {
                Workload::PingPong => results::Workload::PingPong,
                Workload::Stream => results::Workload::Stream,
                Workload::Json => results::Workload::Json,
            },
            wait: case.mode.wait().name().to_owned(),
            touch: case.shape.touch.name().to_owned(),
            size: case.shape.size as u64,
            asynchronous: case.mode == Mode::Async,
            rate: self.rate,
            pairs: self.pairs.len() as u32,
            external: self.connect.is_some(),
        }
    }

    /// The CPUs that this run pins something to, as [`Machine`](crate::machine::Machine) lists them.
    pub(crate) fn cores(&self) -> Vec<usize> {
        let sides = if self.connect.is_some() { 1 } else { 2 };
        self.pairs.iter().flat_map(|p| [p.producer, p.consumer].into_iter().take(sides)).collect()
    }
}
