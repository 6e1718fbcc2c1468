//! Which results have their connections open together.
//!
//! Messages of more than 2 MB are measured a few connections at a time, to bound the memory.

use crate::plan::Plan;

/// Messages past this size get connections of their own, a few at a time.
const LARGE: usize = 2 << 20;
/// The most that the large messages of the open connections add up to. Both sides, the transport
/// and the checks together take about eight times as much memory.
const LARGE_AT_ONCE: usize = 256 << 20;
/// The most connections that are open at once, unless one result needs more.
const CONNECTIONS_AT_ONCE: usize = 128;

/// Divides the `runnable` cases of `plan`, by index, into the batches whose rounds are interleaved.
/// Usually there is one.
pub(super) fn batches(plan: &Plan, runnable: &[usize]) -> Vec<Vec<usize>> {
    let class = |index: usize| plan.cases[index].shape.bytes_per_call().max(LARGE);
    let mut classes: Vec<_> = runnable.iter().map(|&index| class(index)).collect();
    classes.sort_unstable();
    classes.dedup();
    let most_connections = plan.cases.iter().map(|case| plan.senders(case)).max().unwrap_or(1);
    let mut batches = Vec::new();
    for size in classes {
        let mut groups: Vec<Vec<usize>> = Vec::new();
        for &index in runnable.iter().filter(|&&index| class(index) == size) {
            let case = &plan.cases[index];
            match groups.iter_mut().find(|group| plan.cases[group[0]].shares_connections_with(case))
            {
                Some(group) => group.push(index),
                None => groups.push(vec![index]),
            }
        }
        let at_once = match plan.connect {
            Some(_) => 1,
            None => (LARGE_AT_ONCE / size).min(CONNECTIONS_AT_ONCE) / most_connections,
        };
        batches.extend(groups.chunks(at_once.max(1)).map(|groups| {
            let mut batch = groups.concat();
            batch.sort_unstable();
            batch
        }));
    }
    batches
}
