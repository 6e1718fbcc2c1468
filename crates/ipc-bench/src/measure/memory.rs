//! Measures shared memory on one more connection: when it is new, after a round, and after a
//! *rest*, in which both sides wait in a receive for a second.

use std::time::Duration;
use std::{fs, process};

use super::failure::Failure;
use super::job::Job;
use super::pair::RunningPair;
use crate::cores::Pair;
use crate::plan::Case;

/// How long both sides wait in a receive before the last count.
const REST: Duration = Duration::from_secs(1);

/// The bytes that both sides have resident: when new, after `job`, and after the rest. No other
/// connection of this process may be open.
pub(super) fn count(
    case: Case,
    cores: Pair,
    job: Job,
    patience: Duration,
) -> Result<[u64; 3], Failure> {
    let before = shared_bytes(process::id())?;
    let mut pair = RunningPair::open(case, cores, None)?;
    let sides = [Some(process::id()), pair.consumer_id()];
    let now = || {
        let both: Result<u64, Failure> = sides.into_iter().flatten().map(shared_bytes).sum();
        both.map(|bytes| bytes.saturating_sub(before))
    };
    let new = now()?;
    pair.run(job, patience)?;
    let used = now()?;
    pair.run(Job { rest: REST, ..Job::new(job.shape, 0, 0) }, patience + REST)?;
    Ok([new, used, now()?])
}

/// A process's share of the shared memory that it has touched.
fn shared_bytes(process: u32) -> Result<u64, Failure> {
    let text = fs::read_to_string(format!("/proc/{process}/smaps_rollup")).unwrap_or_default();
    let rest = text.split_once("Pss_Shmem:").map_or("", |(_, rest)| rest);
    let kib = rest.split_whitespace().next().and_then(|number| number.parse::<u64>().ok());
    kib.map(|kib| kib << 10).ok_or_else(|| {
        Failure::Failed("/proc has no Pss_Shmem here; use Linux 5.3 or leave out --memory".into())
    })
}
