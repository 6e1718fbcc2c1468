//! The connections of a run: which results share one, and which are open together.

use std::sync::Arc;
use std::time::Duration;

use ipc_consumer::listen::Call;

use super::gate::Gate;
use super::lane::{Failure, Lane};
use super::round::{Job, Outcome};
use crate::plan::{Case, Plan};
use crate::rival::Layout;
use crate::subject::Subject;

/// Messages past this size get connections of their own, a few at a time.
const LARGE: usize = 2 << 20;
/// The most that the large messages of the open connections add up to. Both sides, the transport
/// and the checks together take about eight times as much memory.
const LARGE_AT_ONCE: usize = 256 << 20;
/// The most consumers that are alive at once, unless one result needs more.
const CONSUMERS_AT_ONCE: usize = 128;

/// Whether two cases can take turns on one connection.
fn share_a_lane(a: &Case, b: &Case) -> bool {
    (a.subject, a.mode, a.shape.workload) == (b.subject, b.mode, b.shape.workload)
        && (a.subject != Subject::Rival || Layout::of(a.shape) == Layout::of(b.shape))
}

/// Divides the `runnable` cases of `plan`, by index, into the batches whose rounds are interleaved.
/// Usually there is one.
pub(super) fn batches(plan: &Plan, runnable: &[usize]) -> Vec<Vec<usize>> {
    let class = |index: usize| plan.cases[index].shape.size.max(LARGE);
    let mut classes: Vec<_> = runnable.iter().map(|&index| class(index)).collect();
    classes.sort_unstable();
    classes.dedup();
    let mut batches = Vec::new();
    for size in classes {
        let mut lanes: Vec<Vec<usize>> = Vec::new();
        for &index in runnable.iter().filter(|&&index| class(index) == size) {
            let case = &plan.cases[index];
            match lanes.iter_mut().find(|lane| share_a_lane(&plan.cases[lane[0]], case)) {
                Some(lane) => lane.push(index),
                None => lanes.push(vec![index]),
            }
        }
        let at_once = match plan.connect {
            Some(_) => 1,
            None => (LARGE_AT_ONCE / size).min(CONSUMERS_AT_ONCE) / plan.pairs.len(),
        };
        batches.extend(lanes.chunks(at_once.max(1)).map(|lanes| {
            let mut batch = lanes.concat();
            batch.sort_unstable();
            batch
        }));
    }
    batches
}

/// The lanes of one batch, each opened when it is first needed.
#[derive(Debug)]
pub(super) struct Lanes<'a> {
    plan: &'a Plan,
    call: Option<Call>,
    /// A lane for each pair, or why they cannot be opened.
    open: Vec<(Case, Result<Vec<Lane>, Failure>)>,
}

impl<'a> Lanes<'a> {
    pub(super) fn new(plan: &'a Plan, call: Option<Call>) -> Self {
        Self { plan, call, open: Vec::new() }
    }

    /// Runs `job` on every pair at once. After a failure, the next job gets new consumers.
    pub(super) fn run(
        &mut self,
        case: Case,
        job: Job,
        patience: Duration,
    ) -> Result<Vec<Outcome>, Failure> {
        let found = self.open.iter().position(|(other, _)| share_a_lane(other, &case));
        let index = found.unwrap_or_else(|| {
            let open = |&cores| Lane::open(case, cores, self.call.clone());
            self.open.push((case, self.plan.pairs.iter().map(open).collect()));
            self.open.len() - 1
        });
        let lanes = self.open[index].1.as_mut().map_err(|failure| failure.clone())?;
        let gate = (lanes.len() > 1).then(|| Arc::new(Gate::new(lanes.len())));
        lanes.iter().for_each(|lane| lane.start(job, gate.clone()));
        let outcomes: Vec<_> = lanes.iter_mut().map(|lane| lane.finish(patience)).collect();
        let outcomes: Result<Vec<_>, _> = outcomes.into_iter().collect();
        outcomes.inspect_err(|failure| match self.call {
            // Nobody will start another.
            Some(_) => self.open[index].1 = Err(failure.clone()),
            None => drop(self.open.swap_remove(index)),
        })
    }

    /// Whether a consumer that the user started is a debug build.
    pub(super) fn have_foreign_debug_consumer(&self) -> bool {
        let mut lanes = self.open.iter().flat_map(|(_, lanes)| lanes.iter().flatten());
        lanes.any(Lane::has_foreign_debug_consumer)
    }
}
