//! A bounded stress test, which reports losses, hangs, leaks and the time that it takes to notice a
//! death. `just soak` runs it on the bundled transports.
//!
//! The suite's cases allow generous deadlines, so it is the soak that checks the time limit in
//! point 3 of the contract: 100 ms, or 2 s for UDP and QUIC. It has four stages, here with the
//! default counts of `just soak`:
//!
//! - It kills each transport's peer 1,000 times, on either side, in every wait mode and at random
//!   moments. The time runs from just before the kill until the survivor gets `Disconnected`. A
//!   transport that is slow to notice a death gets 50 kills.
//! - It plays 120 rounds in which the receiver lags or a send is given up.
//! - It plays 600 rounds of closes, racing shutdowns and forks.
//! - It sends 100 million messages of mixed sizes through `shm_ring`.
//!
//! It exits with 1 if anything is lost, hangs, leaks or is noticed late. Run it on a quiet machine,
//! since load hides the races.

#[cfg(all(unix, feature = "broadcast"))]
pub mod broadcast;
mod tally;
mod work;

use std::process::ExitCode;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use ipc_core::{Info, Wait};

use self::tally::Tally;
use crate::role::Task;
use crate::slots::Slots;
use crate::{Subject, isolate, runner};

/// How many kills one process does.
const BATCH: usize = 50;
/// How many kills show whether deaths are slow to be noticed.
const PROBE: usize = 3;
/// A transport whose median death takes longer than this to notice gets `slow_kills`.
const SLOW: Duration = Duration::from_millis(500);
/// Past this median, a transport's kills mostly sleep, and so run beside the other work.
const SLEEPY: Duration = Duration::from_millis(20);
/// After this many losses and hangs, a transport's remaining kills are dropped.
const ENOUGH_FAULTS: usize = 5;

/// What to run.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The names of the transports whose peers are killed.
    pub killed: Vec<&'static str>,
    /// How many kills each transport gets.
    pub kills: usize,
    /// How many kills a transport gets instead if its median time to notice a death is over 500 ms.
    pub slow_kills: usize,
    /// How soon a transport must notice a death.
    pub target: fn(&Info) -> Duration,
    /// The names of the transports that carry the mixed messages.
    pub streamed: Vec<&'static str>,
    /// How many messages each of the `streamed` transports carries.
    pub messages: u64,
    /// How many batches of kills run at once.
    pub jobs: usize,
    /// The random seed for the message sizes, the moments of the kills and the delays.
    pub seed: u64,
}

/// Runs `plan` as the `main` of a program, and prints a table in Markdown. It fails if anything
/// was lost, hung or leaked, or if a death was noticed late.
///
/// The program is started again, with no arguments, for each worker and peer. So it must reach this
/// call each time, as for [`run`](crate::run).
pub fn run(subjects: impl IntoIterator<Item = Subject>, plan: &Plan) -> ExitCode {
    run_with_rounds(subjects, plan, 0)
}

/// Like [`run`], and each transport in [`Plan::killed`] also plays `rounds` rounds with a slow
/// receiver or a given-up send, and five times as many with a close, a shutdown or a fork.
pub fn run_with_rounds(
    subjects: impl IntoIterator<Item = Subject>,
    plan: &Plan,
    rounds: u64,
) -> ExitCode {
    let subjects = runner::take_part(subjects, work::perform);
    let chosen = |names: &[&str]| {
        Vec::from_iter(subjects.iter().enumerate().filter(|(_, s)| names.contains(&s.info.name)))
    };
    let slots = Slots::new(plan.jobs);
    let mut passed = true;

    let tallies = thread::scope(|scope| {
        let start = |(index, subject): (usize, &'static Subject)| {
            let slots = &slots;
            (subject.info, scope.spawn(move || kill_peers(index, &subject.info, plan, slots)))
        };
        let running = Vec::from_iter(chosen(&plan.killed).into_iter().map(start));
        Vec::from_iter(running.into_iter().map(|(info, thread)| (info, thread.join().unwrap())))
    });
    println!("{}", Tally::HEADING);
    for (info, tally) in tallies {
        let target = (plan.target)(&info);
        println!("{}", tally.row(info.name, target));
        passed &= tally.is_clean() && tally.late(target) == 0;
    }

    if rounds > 0 {
        type Make = fn(u64, u64) -> Task;
        let kinds: [(&str, u64, Make); 2] = [
            ("Slow receivers and given-up sends", rounds, |seed, count| Task::Rounds {
                seed,
                count,
            }),
            ("Closes, shutdowns and forks", 5 * rounds, |seed, count| Task::Endings {
                seed,
                count,
            }),
        ];
        for (title, rounds, make) in kinds {
            println!("\n{title}:\n\n{}", Tally::ROUNDS_HEADING);
            for (index, subject) in chosen(&plan.killed) {
                let task = |seed, count| (make(seed, count), 60 + 2 * count);
                let tally = in_each_mode(index, &subject.info, plan.seed, rounds, task);
                println!("{}", tally.rounds_row(subject.info.name, rounds));
                passed &= tally.is_clean();
            }
        }
    }

    for (index, subject) in chosen(&plan.streamed) {
        let start = Instant::now();
        let task = |seed, count| (Task::Stream { seed, count }, 60 + count / 100_000);
        let tally = in_each_mode(index, &subject.info, plan.seed, plan.messages, task);
        println!("\n{}", tally.stream_summary(subject.info.name, start.elapsed()));
        passed &= tally.is_clean();
    }
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Runs one task in a process of its own, and adds what it reports to `tally`.
fn perform(
    index: usize,
    info: &Info,
    wait: Wait,
    task: Task,
    limit: Duration,
    tally: &Mutex<Tally>,
) {
    let label = format!("{} ({wait}, {task:?})", info.name);
    let outcome = isolate::run(index, wait, task, limit).expect("a process for the soak");
    if let Some(fault) = tally.lock().unwrap().add(&outcome) {
        eprintln!("{label}: {fault}");
    }
}

fn kill_peers(index: usize, info: &Info, plan: &Plan, slots: &Slots) -> Tally {
    let tally = Mutex::new(Tally::default());
    let batch = |wait, seed, count: usize, each: Duration| {
        let limit = Duration::from_secs(20) + each * count as u32;
        perform(index, info, wait, Task::Kills { seed, count }, limit, &tally);
    };
    let probe = PROBE.min(plan.kills);
    let slot = slots.take();
    batch(info.waits[info.waits.len() - 1], plan.seed, probe, SLOW * 10);
    drop(slot);
    let median = || tally.lock().unwrap().percentile(50).unwrap_or_default();
    let slow = median() > SLOW;
    let total = if slow { plan.slow_kills.min(plan.kills) } else { plan.kills };
    let share = total.saturating_sub(probe).div_ceil(info.waits.len());

    thread::scope(|scope| {
        for (mode, &wait) in (1u64..).zip(info.waits) {
            let (tally, batch, median) = (&tally, &batch, &median);
            scope.spawn(move || {
                for done in (0..share).step_by(BATCH) {
                    if tally.lock().unwrap().faults() >= ENOUGH_FAULTS {
                        break;
                    }
                    let _slot = (median() < SLEEPY || wait == Wait::Spin).then(|| slots.take());
                    let seed = plan.seed ^ (mode << 32) ^ done as u64;
                    batch(wait, seed, BATCH.min(share - done), if slow { SLOW * 10 } else { SLOW });
                }
            });
        }
    });
    let tally = tally.into_inner().unwrap();
    eprintln!("{}: {} kills done", info.name, tally.kills);
    tally
}

/// Divides `total` among the wait modes, and runs a task in each. `task` gets a seed and a count,
/// and returns the task and its time limit in seconds.
fn in_each_mode(
    index: usize,
    info: &Info,
    seed: u64,
    total: u64,
    task: impl Fn(u64, u64) -> (Task, u64),
) -> Tally {
    let tally = Mutex::new(Tally::default());
    let modes = info.waits.len() as u64;
    for (mode, &wait) in (0..).zip(info.waits) {
        let (task, seconds) = task(seed ^ mode, total / modes + u64::from(mode < total % modes));
        perform(index, info, wait, task, Duration::from_secs(seconds), &tally);
    }
    tally.into_inner().unwrap()
}
