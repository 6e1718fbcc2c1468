//! The parts of a round, for processes that each play every part and then report on it.

use std::time::Duration;

use ipc_consumer::Fault;
use ipc_consumer::cpu::Usage;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::failure::Failure;
use super::schedule::Schedule;
use super::workers::{Parent, Workers};

/// How the messages of a part are sent, and whether each is timed.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Pace {
    BackToBack,
    OneByOne,
    Scheduled(Schedule),
}

#[derive(Debug, Serialize, Deserialize)]
enum Order<P> {
    /// Is answered with nothing, once the part is over.
    Run(P),
    /// Is answered with the [`Report`] of the last part.
    Report,
}

/// What came of a part in one process. The times count from the part's start.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Report {
    pub(super) usage: Usage,
    pub(super) began: Duration,
    pub(super) ended: Duration,
    /// For messages that are timed one way, their [`stamps`](ipc_consumer::stamps).
    pub(super) latencies: Vec<u64>,
}

/// Has all the `workers` play `part`, and returns their reports.
pub(super) fn run<P: Serialize>(
    workers: &mut Workers,
    part: P,
    patience: Duration,
) -> Result<Vec<Report>, Failure> {
    workers.ask::<()>(&Order::Run(part), patience)?;
    // Reports are requested separately, so that writing one takes no CPU from a process that still
    // runs.
    workers.ask(&Order::<P>::Report, patience)
}

/// Says that this process is connected, and has `play` do each part until there are no more.
pub(super) fn follow_orders<P: DeserializeOwned>(
    parent: &mut Parent,
    mut play: impl FnMut(P) -> Result<Report, Fault>,
) -> Result<(), Fault> {
    parent.answer(())?;
    let mut report = Report::default();
    while let Some(order) = parent.next_order() {
        match order {
            Order::Run(part) => {
                report = play(part)?;
                parent.answer(())?;
            }
            Order::Report => parent.answer(&report)?,
        }
    }
    Ok(())
}
