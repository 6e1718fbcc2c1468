//! Counts system calls: one more round, with both processes under strace.
//!
//! The producer makes a recognisable call before and after the timed exchanges, and only what lies
//! between the two in the trace is counted. That leaves start-up out exactly.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::process::{Command, Output, Stdio};
use std::thread;
use std::time::Duration;

use ipc_consumer::control::Mode;
use serde::{Deserialize, Serialize};

use super::job::{Job, TRACE_MARK};
use super::pair::RunningPair;
use super::relaunch::Role;
use super::stop;
use crate::cores::Pair;
use crate::plan::Case;
use crate::subject::Subject;
use crate::sys;

/// Lines that are not the start of a call, and the calls with which the consumer reads its cost.
const NOT_COUNTED: [&str; 5] =
    [" resumed>", " --- ", " +++ ", "getrusage(", "CLOCK_PROCESS_CPUTIME_ID"];
/// How many times slower a round may be under strace.
const SLOWDOWN: u32 = 10;

/// Refuses to go on unless strace can trace here. Learning that afterwards would waste the run.
pub(crate) fn check_for_strace() -> Result<(), String> {
    let probe = Command::new("strace").args(["-qq", "-o", "/dev/null", "strace", "-V"]).output();
    let probe = probe.map_err(|cause| {
        format!(
            "--syscalls needs strace, which runs only on Linux and was not found ({cause}); \
             install it with `apt install strace` or `dnf install strace`"
        )
    })?;
    succeeded(&probe).map_err(|cause| {
        format!("strace cannot trace here ({cause}); allow ptrace, or leave out --syscalls")
    })
}

fn succeeded(output: &Output) -> io::Result<()> {
    if output.status.success() {
        return Ok(());
    }
    Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim().to_owned()))
}

/// The round that runs under strace.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Traced {
    subject: Subject,
    mode: Mode,
    cores: Pair,
    job: Job,
    patience: Duration,
}

impl Role for Traced {
    const NAME: &str = "traced";

    /// Runs the round, or as much of it as comes before standard input ends.
    fn play(self) -> Result<(), String> {
        thread::spawn(|| {
            // An error ends the input too.
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            stop::request();
        });
        let Self { subject, mode, cores, job, patience } = self;
        let case = Case::of_pair(subject, mode, job.shape);
        let outcome =
            RunningPair::open(case, cores, None).and_then(|mut pair| pair.run(job, patience));
        outcome.map(drop).map_err(|failure| failure.to_string())
    }
}

/// System calls per exchange of `job`, both processes together.
pub(super) fn count(case: Case, cores: Pair, job: Job, patience: Duration) -> io::Result<f64> {
    let job = Job { singles: 0, marked: true, ..job };
    let (subject, patience) = (case.subject, patience.saturating_mul(SLOWDOWN));
    let traced = Traced { subject, mode: case.mode, cores, job, patience }.command()?;
    let trace = tempfile::NamedTempFile::new_in(ipc_core::temporary_folder()?)?;
    let mut strace = Command::new("strace");
    strace.args(["-f", "-qq", "-s", "0", "-o"]).arg(trace.path());
    strace.arg(traced.get_program()).args(traced.get_args());
    strace.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
    sys::shield_from_ctrl_c(&mut strace);
    let mut strace = strace.spawn()?;
    let go_on = strace.stdin.take();
    let ending = thread::Builder::new().spawn(|| strace.wait_with_output())?;
    while !ending.is_finished() && !stop::requested() {
        thread::sleep(Duration::from_millis(20));
    }
    drop(go_on);
    succeeded(&ending.join().map_err(|_| io::Error::other("a thread panicked"))??)?;
    Ok(calls_between_marks(BufReader::new(File::open(trace.path())?))? as f64 / job.timed as f64)
}

fn calls_between_marks(trace: impl BufRead) -> io::Result<u64> {
    let mut calls = None;
    for line in trace.lines() {
        let line = line?;
        match (&mut calls, line.contains(TRACE_MARK)) {
            (None, true) => calls = Some(0),
            (Some(calls), true) => return Ok(*calls),
            (Some(calls), false) if !NOT_COUNTED.iter().any(|text| line.contains(text)) => {
                *calls += 1;
            }
            _ => {}
        }
    }
    Err(io::Error::other("the trace ends before the round does"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_call_between_the_marks_counts_once() {
        let trace = r#"7 read(3, ""..., 832) = 832
7 statx(AT_FDCWD, "/ipc-bench-mark", AT_STATX_SYNC_AS_STAT, STATX_ALL, 0x7f) = -1 ENOENT
8 recvfrom(3,  <unfinished ...>
7 sendto(4, ""..., 12, MSG_NOSIGNAL, NULL, 0) = 12
8 <... recvfrom resumed>""..., 4096, 0, NULL, NULL) = 12
8 getrusage(RUSAGE_SELF, {ru_utime={tv_sec=0, tv_usec=0}, ...}) = 0
7 statx(AT_FDCWD, "/ipc-bench-mark", AT_STATX_SYNC_AS_STAT, STATX_ALL, 0x7f) = -1 ENOENT
7 close(4) = 0"#;
        assert_eq!(calls_between_marks(trace.as_bytes()).unwrap(), 2);
        assert!(calls_between_marks(&trace.as_bytes()[..150]).is_err());
    }
}
