//! Why a result has no figures, and the waits that find a hang or a death.

use std::process::{Child, ExitStatus};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use ipc_consumer::Fault;
use ipc_core::Error;
use serde::{Deserialize, Serialize};

use super::stop;

/// Timeouts are counted in ticks of this length, so that time for which this process was stopped
/// does not count.
const TICK: Duration = Duration::from_millis(100);
/// How long a thread or a process has to end once it should, such as after Ctrl-C.
pub(super) const GRACE: Duration = Duration::from_secs(2);
/// Longer than any transport's own limit for connecting.
pub(super) const OPENING: Duration = Duration::from_secs(30);

/// Why a result has no figures.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
pub enum Failure {
    /// The transport cannot do this.
    #[error("{0}")]
    Unsupported(String),
    /// The measurement went wrong.
    #[error("{0}")]
    Failed(String),
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Transport(Error::Unsupported { reason, .. }) => Self::Unsupported(reason),
            other => Self::Failed(other.to_string()),
        }
    }
}

impl Failure {
    fn hung(who: &str, patience: Duration) -> Self {
        Self::Failed(format!(
            "{who} hung: no answer in {:.1} s; if it is only slow, raise --timeout",
            patience.as_secs_f64()
        ))
    }

    /// For `who`, which has closed its connection when it should not have.
    pub(super) fn died(who: &str, process: Option<&mut Child>) -> Self {
        // A process closes its files a moment before it can be reaped.
        Self::Failed(match process.and_then(|process| exit_status(process, GRACE)) {
            Some(status) => format!("{who} died ({status})"),
            None => format!("{who} died or closed the connection"),
        })
    }
}

/// Waits for the next of the `answers`, which depends on `who`. Ctrl-C shortens the wait.
pub(super) fn await_answer<T>(
    who: &str,
    answers: &Receiver<T>,
    patience: Duration,
) -> Result<T, Failure> {
    let mut left = patience;
    while !left.is_zero() {
        match answers.recv_timeout(TICK) {
            Ok(answer) => return Ok(answer),
            Err(RecvTimeoutError::Disconnected) => {
                return Err(Failure::Failed("the producer's thread panicked".into()));
            }
            Err(RecvTimeoutError::Timeout) => left = remaining(left, TICK),
        }
    }
    Err(Failure::hung(who, patience))
}

/// Waits for `who`, which has been told to end, and fails unless it ends well.
pub(super) fn await_exit(
    who: &str,
    process: &mut Child,
    patience: Duration,
) -> Result<(), Failure> {
    match exit_status(process, patience) {
        Some(status) if status.success() => Ok(()),
        Some(_) => Err(Failure::died(who, Some(process))),
        None => Err(Failure::hung(who, patience)),
    }
}

/// Gives `process` `patience` to end by itself, and then kills it. It is gone before the next
/// measurement starts.
pub(super) fn end(process: &mut Child, patience: Duration) {
    if exit_status(process, patience).is_none() {
        // It fails only if the process has ended already.
        let _ = process.kill().and_then(|()| process.wait());
    }
}

/// The standard library has no wait for a process with a timeout.
pub(super) fn exit_status(process: &mut Child, mut patience: Duration) -> Option<ExitStatus> {
    const POLL: Duration = Duration::from_micros(250);
    loop {
        match process.try_wait() {
            Ok(None) if !patience.is_zero() => thread::sleep(POLL),
            outcome => return outcome.ok().flatten(),
        }
        patience = remaining(patience, POLL);
    }
}

fn remaining(patience: Duration, waited: Duration) -> Duration {
    if stop::requested() { patience.min(GRACE) } else { patience }.saturating_sub(waited)
}
