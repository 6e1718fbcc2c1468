//! The order of a run: warm up, interleave the rounds, add rounds where they are needed, count calls.
//!
//! After the planned rounds, a fifth more time may go to extra ones: first for results with fewer
//! than five rounds in the main placement, then for those whose confidence interval is wider than
//! ±5%.

use std::time::{Duration, Instant};
use std::{io, thread};

use ipc_consumer::cpu;
use ipc_consumer::listen::Call;

use super::failure::Failure;
use super::floor::{self, Floor};
use super::job::Job;
use super::placement::{self, Placements};
use super::pool::Pool;
use super::round_plan::RoundPlan;
use super::summary::{self, Round};
use super::{batches, clock, memory, stop, syscalls, trial};
use crate::machine::{self, Quota};
use crate::plan::{Amount, Case, Plan};
use crate::results::{Pinning, Results, Row};

/// A result with fewer rounds than this in the main placement gets extra ones.
const ENOUGH_MATCHED: u64 = 5;
/// Extra rounds, and waiting for the main placement to return, may add this share of the time.
const EXTRA_SHARE: f64 = 0.2;
const LEAST_EXTRA: Duration = Duration::from_millis(200);
const SAVE_EVERY: Duration = Duration::from_secs(2);
/// The first exchanges of a size fault memory in, and a debug build crawls through them.
const SLOWEST_BYTES_PER_SECOND: u64 = 1 << 20;

/// Is told of a run's progress. It is called between rounds, never during one.
pub(crate) trait Observer {
    /// This share of the run is done.
    fn progress(&mut self, share: f64);
    /// These are the results so far.
    fn checkpoint(&mut self, results: &Results);
}

/// Pins this thread and runs `plan`. After Ctrl-C, returns what has been measured.
pub(crate) fn run(plan: &Plan, observer: &mut dyn Observer) -> io::Result<Results> {
    crate::sys::allow_many_files();
    let cores = plan.pairs[0];
    let quota = Quota::here();
    let mut blank = Results::new(machine::detect(&plan.cores_of_pairs()));
    (blank.machine.cores, blank.machine.cpu_quota) = (plan.cores(), quota.cores());
    (blank.run.command, blank.run.label) = (Some(plan.command.clone()), plan.label.clone());
    blank.run.warnings.extend(plan.crowding_of_clients().into_iter().chain(plan.outgrown_loans()));
    // Pin to every core once, the producer's last, to learn whether the later pins will be refused.
    if plan.cores().into_iter().rev().filter(|&core| !cpu::pin(core)).count() > 0 {
        blank.machine.pinning = Some(Pinning::None);
    }
    let has_floor = plan.connect.is_none() && !cores.is_shared();
    let floor = has_floor.then(|| Floor::new(cores.consumer)).transpose()?;
    let tallies: Vec<_> = plan.cases.iter().map(Tally::new).collect();
    let runnable: Vec<_> = (0..tallies.len()).filter(|&i| tallies[i].failure.is_none()).collect();
    if !runnable.is_empty() {
        floor::warm_up(&plan.cores(), plan.warm_up);
    }
    blank.run.clock = Some(clock::describe());

    let throttled_before = quota.throttled_periods().unwrap_or(0);
    let mut run = Run {
        plan,
        observer,
        blank,
        tallies,
        floor,
        quota,
        throttled_before,
        last_floor: None,
        saved: None,
    };
    let batches = batches::batches(plan, &runnable);
    for (number, batch) in batches.iter().enumerate() {
        let (again, more) = (number > 0, number + 1 < batches.len());
        let call = plan.connect.clone().map(|call| Call { again, more, ..call });
        run.batch(batch, &mut Pool::new(plan, call));
    }
    if plan.memory {
        runnable.iter().for_each(|&index| run.count_memory(index));
    }
    if plan.syscalls {
        runnable.iter().for_each(|&index| run.count_syscalls(index));
    }
    Ok(run.results(stop::requested()))
}

/// What is known so far about one case.
#[derive(Debug, Default)]
struct Tally {
    round_plan: Option<RoundPlan>,
    rounds: Vec<Round>,
    syscalls: Option<f64>,
    memory: Option<[u64; 3]>,
    failure: Option<Failure>,
}

impl Tally {
    fn new(case: &Case) -> Self {
        let refusal = case.check_supported().err();
        Self { failure: refusal.map(Failure::Unsupported), ..Self::default() }
    }

    /// The case's plan of rounds, unless it has failed or the run is stopping.
    fn pending(&self) -> Option<&RoundPlan> {
        self.round_plan.as_ref().filter(|_| self.failure.is_none() && !stop::requested())
    }

    fn planned(&self) -> u64 {
        self.pending().map_or(0, |round_plan| round_plan.rounds)
    }

    fn fail(&mut self, failure: Failure) {
        // What Ctrl-C cut short has not failed.
        if !stop::requested() {
            self.failure = Some(failure);
        }
    }
}

struct Run<'a> {
    plan: &'a Plan,
    observer: &'a mut dyn Observer,
    /// The results without their rows.
    blank: Results,
    tallies: Vec<Tally>,
    floor: Option<Floor>,
    quota: Quota,
    /// The throttled periods before the first round.
    throttled_before: u64,
    /// The floor after the last round, if nothing has happened since.
    last_floor: Option<f64>,
    saved: Option<Instant>,
}

impl Run<'_> {
    fn batch(&mut self, batch: &[usize], pool: &mut Pool<'_>) {
        for &index in batch.iter().take_while(|_| !stop::requested()) {
            match self.try_out(self.plan.cases[index], pool) {
                Ok(round_plan) => self.tallies[index].round_plan = Some(round_plan),
                Err(failure) => self.tallies[index].fail(failure),
            }
        }
        if pool.has_debug_consumer() {
            self.warn("The consumer is a debug build: these figures understate its speed.".into());
        }
        let start = Instant::now();
        let passes = batch.iter().map(|&index| self.tallies[index].planned()).max().unwrap_or(0);
        self.last_floor = None;
        for pass in 1..=passes {
            for &index in batch {
                // A result with fewer rounds than there are passes has them spread over the run.
                let tally = &self.tallies[index];
                if (tally.rounds.len() as u64) < (pass * tally.planned()).div_ceil(passes) {
                    self.round(index, pool);
                }
            }
        }
        let extra = start.elapsed().mul_f64(EXTRA_SHARE).max(LEAST_EXTRA);
        self.top_up(batch, pool, Instant::now() + extra);
    }

    fn try_out(&self, case: Case, pool: &mut Pool<'_>) -> Result<RoundPlan, Failure> {
        let estimate = trial::estimate(case.shape, |job, expected| {
            let measurement = pool.run(case, job, self.patience(&case, job, expected))?;
            Ok::<_, Failure>(Round::new(job, &measurement).span_ns)
        })?;
        Ok(RoundPlan::new(case.shape, self.plan.amount, case.rate, estimate))
    }

    fn patience(&self, case: &Case, job: Job, expected: Duration) -> Duration {
        let bytes = job.shape.bytes_per_call() as u64 * u64::from(case.clients);
        let for_size = Duration::from_secs(bytes / SLOWEST_BYTES_PER_SECOND);
        // The estimate may come from a message for which the consumer hardly worked.
        let longest_ns = 2 * u64::from(job.shape.pattern.think_ns);
        let count = (job.warm + job.timed + job.singles).saturating_mul(case.clients.into());
        let for_think = Duration::from_nanos(longest_ns.saturating_mul(count));
        (self.plan.timeout + for_size + for_think).saturating_add(expected.saturating_mul(10))
    }

    fn measure_floor(&mut self) -> Option<f64> {
        self.last_floor = self.floor.as_mut().and_then(Floor::measure);
        self.last_floor
    }

    fn round(&mut self, index: usize, pool: &mut Pool<'_>) {
        if let Err(failure) = self.try_round(index, pool) {
            self.tallies[index].fail(failure);
            self.last_floor = None;
        }
        self.report();
    }

    fn try_round(&mut self, index: usize, pool: &mut Pool<'_>) -> Result<(), Failure> {
        let (case, tally) = (self.plan.cases[index], &self.tallies[index]);
        let Some(round_plan) = tally.pending() else { return Ok(()) };
        let share = self.plan.rounds_per_connection(&case, round_plan.rounds);
        let reserved = pool.reserve(case, share)?;
        let mut job = round_plan.job(tally.rounds.len() as u64);
        if reserved.is_first {
            job = round_plan.on_new_connection(job);
        }
        let patience = self.patience(&case, job, round_plan.expected(job));

        let before = self.last_floor.filter(|_| !reserved.is_new).or_else(|| self.measure_floor());
        let measurement = pool.run(case, job, patience)?;
        let floor = before.zip(self.measure_floor()).and_then(|(a, b)| placement::steady(a, b));
        let mut round = Round::new(job, &measurement);
        (round.floor, round.connection) = (floor, reserved.connection);

        let tally = &mut self.tallies[index];
        if let (Some(round_plan), None) = (&mut tally.round_plan, job.schedule) {
            round_plan.exchange_ns = round.span_ns;
        }
        tally.rounds.push(round);
        Ok(())
    }

    /// Until `end`, gives rounds to the results that the main placement has mostly missed, and then
    /// to those whose time is uncertain.
    fn top_up(&mut self, batch: &[usize], pool: &mut Pool<'_>, end: Instant) {
        // If the user has fixed the number of round trips or connections, a wide interval earns no
        // extra rounds.
        let is_open_ended =
            matches!(self.plan.amount, Amount::Time(_)) && self.plan.connections.is_none();
        while self.floor.is_some() && Instant::now() < end {
            let placements = self.placements();
            let is_main = |floor: Option<f64>| floor.and_then(|f| placements.of(f)) == Some(0);
            // Fewest rounds first among equals, so that one which never matches starves no other.
            let need = |&index: &usize| {
                let tally = &self.tallies[index];
                let matched = || tally.rounds.iter().filter(|round| is_main(round.floor));
                let count = matched().count() as u64;
                let is_short = count < tally.planned().min(ENOUGH_MATCHED);
                let is_loose = is_open_ended && tally.planned() > 0 && summary::is_loose(matched());
                (is_short || is_loose).then_some((!is_short, count, tally.rounds.len(), index))
            };
            let Some((.., index)) = batch.iter().filter_map(need).min() else { return };
            if is_main(self.measure_floor()) {
                self.round(index, pool);
            } else {
                thread::sleep(Duration::from_millis(5));
            }
        }
    }

    fn count_memory(&mut self, index: usize) {
        let Some(round_plan) = self.tallies[index].pending() else { return };
        let (case, job) = (self.plan.cases[index], round_plan.on_new_connection(round_plan.job(0)));
        let patience = self.patience(&case, job, round_plan.expected(job));
        match memory::count(case, self.plan.pairs[0], job, patience) {
            Ok(bytes) => self.tallies[index].memory = Some(bytes),
            Err(failure) => self.tallies[index].fail(failure),
        }
        self.report();
    }

    fn count_syscalls(&mut self, index: usize) {
        let Some(round_plan) = self.tallies[index].pending() else { return };
        let (case, job) = (self.plan.cases[index], round_plan.traced_job());
        let patience = self.patience(&case, job, round_plan.expected(job));
        match syscalls::count(case, self.plan.pairs[0], job, patience) {
            Ok(calls) => self.tallies[index].syscalls = Some(calls),
            Err(cause) => self.tallies[index].fail(Failure::Failed(format!(
                "cannot count system calls ({cause}); try again, or leave out --syscalls"
            ))),
        }
        self.report();
    }

    fn warn(&mut self, warning: String) {
        if !self.blank.run.warnings.contains(&warning) {
            self.blank.run.warnings.push(warning);
        }
    }

    fn report(&mut self) {
        let traced_share = if self.plan.syscalls { 0.25 } else { 0.0 };
        let done = |tally: &Tally| {
            let planned = tally.round_plan.as_ref().map_or(1, |round_plan| round_plan.rounds);
            let timed = (tally.rounds.len() as f64 / planned as f64).min(1.0);
            timed * (1.0 - traced_share) + tally.syscalls.map_or(0.0, |_| traced_share)
        };
        let live = || self.tallies.iter().filter(|tally| tally.failure.is_none());
        self.observer.progress(live().map(done).sum::<f64>() / live().count().max(1) as f64);
        if self.saved.is_none_or(|saved| saved.elapsed() > SAVE_EVERY) {
            let results = self.results(true);
            self.observer.checkpoint(&results);
            (self.saved, self.last_floor) = (Some(Instant::now()), None);
        }
    }

    fn placements(&self) -> Placements {
        let rounds = self.tallies.iter().flat_map(|tally| &tally.rounds);
        Placements::find(rounds.filter_map(|round| round.floor))
    }

    fn results(&self, interrupted: bool) -> Results {
        let placements = self.placements();
        let row = |(case, tally): (&Case, &Tally)| {
            let config = self.plan.config(case);
            Some(match &tally.failure {
                Some(Failure::Failed(reason)) => match &self.plan.connect {
                    Some(call) => Row::failed(config, call.anonymised(reason)),
                    None => Row::failed(config, reason),
                },
                Some(Failure::Unsupported(reason)) => Row::unsupported(config, reason),
                None if tally.rounds.is_empty() => return None,
                None => {
                    let mut row = summary::row(config, &tally.rounds, &placements);
                    for figures in row.other_placements.iter_mut().chain([&mut row.figures]) {
                        figures.syscalls = tally.syscalls;
                        [
                            figures.shared_new_bytes,
                            figures.shared_used_bytes,
                            figures.shared_rested_bytes,
                        ] = [0, 1, 2].map(|moment| tally.memory.map(|bytes| bytes[moment]));
                    }
                    row
                }
            })
        };
        let mut results = self.blank.clone();
        results.results = self.plan.cases.iter().zip(&self.tallies).filter_map(row).collect();
        (results.run.placements, results.run.interrupted) = (placements.0, interrupted);
        results.run.throttled_periods =
            self.quota.throttled_periods().map(|now| now.saturating_sub(self.throttled_before));
        results
    }
}
