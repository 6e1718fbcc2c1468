//! The `ipc-bench` program, run as a user runs it.

#![cfg(unix)]

#[cfg(target_os = "linux")]
mod bare;
mod broadcast;
mod clients;
mod connect;
mod measuring;
mod patterns;
mod runtime;
#[cfg(target_os = "linux")]
mod trouble;
mod usage;

use std::path::PathBuf;
use std::process::{Command, Output};

use ipc_bench::results::{Results, Row, Status};
use tempfile::TempDir;

/// A folder to run the program in.
struct Sandbox(TempDir);

impl Sandbox {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The program with `arguments`, which are split at spaces.
    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ipc-bench"));
        command.args(arguments.split(' ')).current_dir(self.0.path());
        command
    }

    /// The program, measuring into the folder `out` with no warm-up.
    fn measuring(&self, arguments: &str) -> Command {
        self.command(&format!("--out out --warm-up 0s {arguments}"))
    }

    fn results(&self) -> Results {
        Results::load(&self.path("out")).unwrap()
    }
}

/// What the program printed.
struct Printed {
    out: String,
    err: String,
}

#[track_caller]
fn ends_with(status: i32, output: Output) -> Printed {
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(status), "{out}\n{err}");
    Printed { out, err }
}

#[track_caller]
fn run(status: i32, command: &mut Command) -> Printed {
    ends_with(status, command.output().unwrap())
}

/// Measures, and expects exit status 0.
#[track_caller]
fn measure(arguments: &str) -> (Results, Printed) {
    let sandbox = Sandbox::new();
    let printed = run(0, &mut sandbox.measuring(arguments));
    (sandbox.results(), printed)
}

#[track_caller]
fn assert_measured(row: &Row) {
    assert_eq!(row.status, Status::Ok, "{row:?}");
    assert!(row.figures.time_ns.unwrap() > 0.0, "{row:?}");
}

#[track_caller]
fn assert_reason(row: &Row, status: Status, words: &str) {
    assert_eq!(row.status, status, "{row:?}");
    assert!(row.reason.as_ref().unwrap().contains(words), "{row:?}");
    assert_eq!(row.figures.time_ns, None);
}
