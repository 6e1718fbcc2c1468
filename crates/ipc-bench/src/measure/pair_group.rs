//! One or several pairs of producer and consumer that run at once.
//!
//! With `--pairs`, each consumer is a process, and the producers are threads of this process. The
//! time runs from the first pair's start to the last pair's end.

use std::sync::Arc;
use std::time::Duration;

use ipc_consumer::cpu::Usage;
use ipc_consumer::listen::Call;

use super::barrier::StartBarrier;
use super::failure::Failure;
use super::job::{Job, Measurement, Participants};
use super::pair::RunningPair;
use super::producer::Outcome;
use super::schedule::Schedule;
use crate::cores::Pair;
use crate::plan::Case;
use crate::results::Arrivals;

#[derive(Debug)]
pub(super) struct PairGroup {
    pairs: Vec<RunningPair>,
    producers_share_a_cpu: bool,
}

impl PairGroup {
    pub(super) fn open(case: Case, cores: &[Pair], call: Option<&Call>) -> Result<Self, Failure> {
        let pairs = cores.iter().map(|&cores| RunningPair::open(case, cores, call.cloned()));
        let producers: Vec<_> = cores.iter().map(|pair| pair.producer).collect();
        let producers_share_a_cpu = crate::cores::has_repeats(&producers);
        Ok(Self { pairs: pairs.collect::<Result<_, _>>()?, producers_share_a_cpu })
    }
}

impl Participants for PairGroup {
    fn run(&mut self, mut job: Job, patience: Duration) -> Result<Measurement, Failure> {
        if let Some(schedule) = &mut job.schedule {
            schedule.spins = !self.producers_share_a_cpu;
        }
        let barrier = (self.pairs.len() > 1).then(|| Arc::new(StartBarrier::new(self.pairs.len())));
        for (index, pair) in self.pairs.iter().enumerate() {
            // Random moments must differ from pair to pair.
            let differs = |it: &&mut Schedule| it.rate.arrivals == Arrivals::Poisson;
            job.schedule.iter_mut().filter(differs).for_each(|it| it.lead = index as f64);
            pair.start(job, barrier.clone());
        }
        let outcomes: Vec<_> = self.pairs.iter_mut().map(|pair| pair.finish(patience)).collect();
        outcomes.into_iter().collect::<Result<_, _>>().map(together)
    }

    fn close(self: Box<Self>, patience: Duration) -> Result<(), Failure> {
        self.pairs.into_iter().try_for_each(|pair| pair.close(patience))
    }

    fn has_debug_consumer(&self) -> bool {
        self.pairs.iter().any(RunningPair::has_debug_consumer)
    }
}

fn together(outcomes: Vec<Outcome>) -> Measurement {
    // The producers share a process, so each one's meter includes the CPU time and the spinning of
    // all.
    let spun = outcomes.iter().map(|pair| pair.spun).sum();
    let producers = outcomes.iter().map(|pair| pair.producer).max_by_key(|usage| usage.cpu_ns);
    let producers = producers.map(|usage: Usage| usage.less(spun));
    let usages = outcomes.iter().map(|pair| pair.consumer).chain(producers).collect();
    Measurement { timings: outcomes.into_iter().map(|pair| pair.timing).collect(), usages }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::super::job::Timing;
    use super::*;

    #[test]
    fn no_pairs_spinning_for_the_schedule_counts_as_cpu_time() {
        let (start, elapsed) = (Instant::now(), Duration::from_millis(10));
        let usage = |cpu_ns| Usage { cpu_ns, switches: None, window: elapsed };
        // Each producer spins for 3 ms and works for 0.1 ms, and their process pays for both.
        let pair = || Outcome {
            timing: Timing { start, elapsed, latencies: Vec::new(), timer_lateness: None },
            producer: usage(6_200_000),
            spun: Duration::from_millis(3),
            consumer: usage(100_000),
        };
        assert_eq!(together(vec![pair(), pair()]).usages, [100_000, 100_000, 200_000].map(usage));
    }
}
