//! One measurement: a fresh server and a fresh client, which are copies of this program.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{self, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fmt, io, thread};

use anyhow::{Context, Result, ensure};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use crate::rows::{Row, Way};
use crate::{burst, calls, logger};

const ROLE: &str = "IPC_PROGRAMS_ROLE";

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Figures {
    /// Calls or lines. The pauses between bursts do not count.
    pub per_second: f64,
    pub p99_ns: f64,
    /// Of both processes, for each call or line.
    pub cpu_ns: f64,
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { per_second, p99_ns, cpu_ns } = self;
        write!(f, "{per_second:10.0}{:9.2} µs{:9.2} µs", p99_ns / 1e3, cpu_ns / 1e3)
    }
}

/// What both processes of a turn are told.
#[derive(Clone, Serialize, Deserialize)]
pub struct Turn {
    row: Row,
    pub way: Way,
    pub path: PathBuf,
    pub duration: Duration,
}

impl Turn {
    pub fn endpoint(&self) -> String {
        format!("shm_ring:{}", self.path.display())
    }

    /// When a client that begins now starts and stops timing.
    pub fn timed(&self) -> std::ops::Range<Instant> {
        let start = Instant::now() + self.duration / 4;
        start..start + self.duration
    }
}

/// What a client, or one of its tasks or threads, has done.
#[derive(Default)]
pub struct Tally {
    /// The calls that began in the timed span, and all of them.
    pub timed: u64,
    pub all: u64,
    pub latencies: Vec<Duration>,
}

fn cpu_ns() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
}

/// For a server: lets the client start.
pub fn announce() {
    println!();
}

fn serve(turn: &Turn) -> Result<()> {
    thread::spawn(|| {
        // The end of the input, however it comes, is the order to stop.
        let _ = io::stdin().read(&mut [0]);
        let _ = write!(io::stdout(), "{}", cpu_ns()).and_then(|()| io::stdout().flush());
        process::exit(0);
    });
    match turn.row {
        Row::Calls(calls) => calls::serve(calls, turn),
        Row::Logger => logger::collect(turn),
        Row::Burst { .. } => burst::collect(turn),
    }
}

fn call(turn: &Turn) -> Result<()> {
    let tallies = match turn.row {
        Row::Calls(calls) => calls::make(calls, turn),
        Row::Logger => logger::log(turn),
        Row::Burst { is_buffered } => burst::send(is_buffered, turn),
    }?;
    let (cpu_ns, all) = (cpu_ns(), tallies.iter().map(|it| it.all).sum::<u64>() as f64);
    let timed = tallies.iter().map(|it| it.timed).sum::<u64>() as f64;
    let mut latencies: Vec<_> = tallies.into_iter().flat_map(|it| it.latencies).collect();
    latencies.sort_unstable();
    let p99 =
        latencies.get(latencies.len() * 99 / 100).context("none was timed; raise --millis")?;
    let busy = match turn.row {
        Row::Burst { .. } => latencies.iter().sum(),
        _ => turn.duration,
    };
    let per_second = timed / busy.as_secs_f64();
    let figures = Figures { per_second, p99_ns: p99.as_nanos() as f64, cpu_ns: cpu_ns / all };
    Ok(serde_json::to_writer(io::stdout(), &(figures, all))?)
}

/// Serves or calls, if this process was started for that.
pub fn play_role() -> Option<Result<()>> {
    let (serves, turn): (bool, Turn) = serde_json::from_str(&env::var(ROLE).ok()?).ok()?;
    Some(if serves { serve(&turn) } else { call(&turn) })
}

pub fn measure(row: Row, way: Way, duration: Duration) -> Result<Figures> {
    let folder = tempfile::tempdir()?;
    let turn = Turn { row, way, path: folder.path().join("socket"), duration };
    let command = |serves: bool| -> Result<Command> {
        let mut command = Command::new(env::current_exe()?);
        command.env(ROLE, serde_json::to_string(&(serves, &turn))?);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::inherit());
        Ok(command)
    };
    let mut server = command(true)?.spawn()?;
    let mut said = BufReader::new(server.stdout.take().context("the server has no output")?);
    said.read_line(&mut String::new())?;
    let client = command(false)?.output()?;
    ensure!(server.wait()?.success() && client.status.success(), "the server or the client failed");
    let (mut figures, all): (Figures, f64) = serde_json::from_slice(&client.stdout)?;
    figures.cpu_ns += io::read_to_string(said)?.parse::<f64>()? / all;
    Ok(figures)
}
