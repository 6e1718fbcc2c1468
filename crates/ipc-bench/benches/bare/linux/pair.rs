//! The two sides of a bare loop: a thread of this process, and a child. Both sleep between rounds.
//!
//! The child gets the mechanism's descriptors as its standard input and output, and the length of
//! each round over a socket of its own.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result};
use ipc_bench::cores::Pair;
use ipc_consumer::cpu;
use ipc_consumer::series::Series;
use ipc_consumer::shape::Side;
use ipc_core::Child;
use rustix::process::{Signal, set_parent_process_death_signal};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::design::{Design, Mechanism};
use super::{iceoryx, kernel, memory};

/// How long a round may take before it counts as hung.
pub const PATIENCE: Duration = Duration::from_secs(10);
const ORDERS: &str = "orders";

/// One side's descriptors.
#[derive(Debug)]
pub struct End {
    pub input: OwnedFd,
    pub output: OwnedFd,
}

impl End {
    /// With one descriptor for both directions.
    pub fn both_ways(file: impl Into<OwnedFd>) -> io::Result<Self> {
        let input = file.into();
        Ok(Self { output: input.try_clone()?, input })
    }
}

/// Plays one side's part in so many round trips.
pub type Loop = Box<dyn FnMut(u64) -> Result<()>>;

/// Makes a loop of two steps, which are compiled into it.
pub fn take_turns<S: 'static>(
    side: Side,
    size: usize,
    mut state: S,
    send: impl Fn(&mut S, &mut Series) -> Result<()> + 'static,
    receive: impl Fn(&mut S, &mut Series) -> Result<()> + 'static,
) -> Loop {
    let (mut requests, mut responses) = (Series::requests(size), Series::responses(size));
    Box::new(move |count| {
        (0..count).try_for_each(|_| match side {
            Side::Producer => {
                send(&mut state, &mut requests)?;
                receive(&mut state, &mut responses)
            }
            Side::Consumer => {
                receive(&mut state, &mut requests)?;
                send(&mut state, &mut responses)
            }
        })
    })
}

/// Checks every byte of `message`.
#[inline(always)]
pub fn check(due: &mut Series, message: &[u8]) -> Result<()> {
    if due.matches(message) { Ok(()) } else { Err(due.complaint(message).into()) }
}

fn open(design: Design, side: Side, end: End, folder: &Path) -> Result<Loop> {
    match design.mechanism {
        Mechanism::Iceoryx2 => iceoryx::open(design, side, folder),
        Mechanism::SharedMemory => memory::open(design, side, &end),
        _ => kernel::open(design, side, end),
    }
}

/// What the child is told.
#[derive(Debug, Serialize, Deserialize)]
struct Brief {
    design: Design,
    core: usize,
    folder: PathBuf,
}

/// A bare loop that runs rounds on request.
#[derive(Debug)]
pub struct BarePair {
    jobs: Option<Sender<(u64, u64)>>,
    times: Receiver<Result<Duration>>,
    child: Child,
    folder: TempDir,
}

impl BarePair {
    pub fn start(design: Design, cores: Pair) -> Result<Self> {
        let folder = tempfile::tempdir_in(ipc_core::temporary_folder()?)?;
        let listener = UnixListener::bind(folder.path().join(ORDERS))?;
        let [ours, theirs] = match design.mechanism {
            // iceoryx2 finds its peer by name, and leaves these unused.
            Mechanism::SharedMemory | Mechanism::Iceoryx2 => memory::ends(design)?,
            _ => kernel::ends(design)?,
        };
        let brief = Brief { design, core: cores.consumer, folder: folder.path().to_owned() };
        let child = Command::new(env::current_exe()?)
            .args(["--answer", &serde_json::to_string(&brief)?])
            .stdin(theirs.input)
            .stdout(theirs.output)
            // Ctrl-C would keep it from cleaning up.
            .process_group(0)
            .spawn()?;

        let (jobs, pending) = mpsc::channel::<(u64, u64)>();
        let (done, times) = mpsc::channel();
        thread::spawn(move || {
            cpu::pin(cores.producer);
            // A send below fails only once the pair has been dropped.
            let produce = || {
                let (mut orders, _) = listener.accept()?;
                let mut run = open(design, Side::Producer, ours, &brief.folder)?;
                for (warm, timed) in pending {
                    orders.write_all(&(warm + timed).to_le_bytes())?;
                    run(warm)?;
                    let start = Instant::now();
                    run(timed)?;
                    let _ = done.send(Ok(start.elapsed()));
                }
                Ok(())
            };
            if let Err(error) = produce() {
                let _ = done.send(Err(error));
            }
        });
        Ok(Self { jobs: Some(jobs), times, child: child.into(), folder })
    }

    /// Runs `warm` round trips, and returns how long `timed` more take.
    pub fn run(&mut self, warm: u64, timed: u64) -> Result<Duration> {
        // A thread that has ended has left its reason in `times`.
        let _ = self.jobs.as_ref().map(|jobs| jobs.send((warm, timed)));
        self.times.recv_timeout(PATIENCE).context("a bare loop's far side died or hung")?
    }
}

impl Drop for BarePair {
    /// Lets the thread clean up, which ends the child too.
    fn drop(&mut self) {
        self.jobs = None;
        let _ = self.times.recv_timeout(Duration::from_secs(1));
        // If the thread is stuck, the child's death frees it.
        let _ = self.child.kill().and_then(|()| self.child.wait());
        iceoryx::clean_up(self.folder.path());
    }
}

/// Is the child.
pub fn answer(brief: &str) -> Result<()> {
    // A bare loop would spin for ever on a parent that was killed.
    set_parent_process_death_signal(Some(Signal::KILL))?;
    let Brief { design, core, folder } = serde_json::from_str(brief)?;
    cpu::pin(core);
    let input = io::stdin().as_fd().try_clone_to_owned()?;
    let output = io::stdout().as_fd().try_clone_to_owned()?;
    // This side opens first, so that the parent's first message finds it ready.
    let mut run = open(design, Side::Consumer, End { input, output }, &folder)?;
    let mut orders = UnixStream::connect(folder.join(ORDERS))?;
    let mut count = [0; 8];
    while orders.read_exact(&mut count).is_ok() {
        run(u64::from_le_bytes(count))?;
    }
    Ok(())
}
