//! Runs a task in a process of its own, with a deadline, and clears up after it.

use std::fs::{self, File};
use std::io;
use std::process::ExitStatus;
use std::thread;
use std::time::Duration;

use ipc_core::{Deadline, Wait};

use crate::role::{Role, Setup, Task};
use crate::sys;

/// The exit code of a case that lacks a privilege. Its output is the reason.
pub(crate) const SKIPPED: i32 = 77;

pub(crate) struct Outcome {
    /// How the process ended, or `None` if it passed its deadline.
    pub(crate) status: Option<ExitStatus>,
    /// What it and its peers printed.
    pub(crate) output: String,
}

pub(crate) fn run(subject: usize, wait: Wait, task: Task, limit: Duration) -> io::Result<Outcome> {
    let folder = tempfile::Builder::new().prefix("ipc-").tempdir()?;
    let home = std::path::absolute(folder.path())?;
    let (temporary, log) = (home.join("tmp"), home.join("log"));
    fs::create_dir(&temporary)?;
    let output = File::options().create(true).append(true).open(&log)?;

    let role = Role { subject, setup: Setup::new(wait), home, task, outlives_parent: false };
    let mut command = role.command(&[]);
    command.env(sys::TEMP_VARIABLE, temporary).stdout(output.try_clone()?).stderr(output);
    // Many environments ask for backtraces, and those of several processes bury the messages.
    if std::env::var_os("RUST_BACKTRACE").is_some_and(|wanted| wanted != "full") {
        command.env_remove("RUST_BACKTRACE");
    }
    let mut child = sys::start_group(&mut command)?;

    let deadline = Deadline::after(limit);
    let mut ended = false;
    while !ended && !deadline.has_passed() {
        thread::sleep(Duration::from_millis(5));
        ended = sys::has_ended(&mut child);
    }
    sys::kill_group(&mut child);
    let status = child.wait()?;
    let output = String::from_utf8_lossy(&fs::read(log)?).into_owned();
    Ok(Outcome { status: ended.then_some(status), output })
}
