//! The library as another project uses it: servers, allocations and other languages.
//!
//! A test's peers are copies of this program, each told through the environment which role to play.

#![cfg_attr(not(unix), allow(unused))]

#[cfg(unix)]
mod activation;
#[cfg(unix)]
mod adapters;
#[cfg(unix)]
mod allocations;
#[cfg(unix)]
mod async_endings;
#[cfg(unix)]
mod asynchronous;
#[cfg(unix)]
mod basics;
#[cfg(unix)]
mod children;
#[cfg(unix)]
mod ends;
#[cfg(unix)]
mod forks;
#[cfg(unix)]
mod python;
#[cfg(unix)]
mod replacing;
#[cfg(unix)]
mod runtimes;
#[cfg(unix)]
mod server;
#[cfg(all(target_os = "linux", not(ipc_portable)))]
mod services;
#[cfg(unix)]
mod tcp_endings;
#[cfg(unix)]
mod wait_set;

use std::process::{self, Command, ExitCode};
use std::time::Duration;
use std::{env, thread};

use ipc_transports::{AnyTransport, Listener, Options};
use libtest_mimic::{Arguments, Trial};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;
/// A test or a role, with its name.
type Named = (&'static str, fn() -> Outcome);

const ROLE: &str = "IPC_TEST_ROLE";
const PATIENCE: Duration = Duration::from_secs(60);

/// `named![FUNCTION, ...]`, each under its own name.
macro_rules! named {
    ($($function:path),* $(,)?) => {
        &[$((stringify!($function), $function)),*]
    };
}
use named;

#[cfg(unix)]
const TESTS: &[&[Named]] = &[
    activation::TESTS,
    adapters::TESTS,
    allocations::TESTS,
    async_endings::TESTS,
    asynchronous::TESTS,
    basics::TESTS,
    children::TESTS,
    ends::TESTS,
    forks::TESTS,
    replacing::TESTS,
    runtimes::TESTS,
    server::TESTS,
    #[cfg(all(target_os = "linux", not(ipc_portable)))]
    services::TESTS,
    tcp_endings::TESTS,
    wait_set::TESTS,
];
#[cfg(unix)]
const ROLES: &[&[Named]] = &[
    activation::ROLES,
    async_endings::ROLES,
    asynchronous::ROLES,
    basics::ROLES,
    children::ROLES,
    forks::ROLES,
    replacing::ROLES,
    server::ROLES,
    #[cfg(all(target_os = "linux", not(ipc_portable)))]
    services::ROLES,
    tcp_endings::ROLES,
    wait_set::ROLES,
];

/// A copy of this program that plays `role`.
fn peer(role: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.env(ROLE, role);
    command
}

fn options() -> Options {
    Options::default().connect_timeout(PATIENCE)
}

/// Both ends of a connection over the transport `name`.
fn pair(name: &str, options: &Options) -> Outcome<(AnyTransport, AnyTransport)> {
    let folder = tempfile::tempdir()?;
    let address = if name == "tcp" { "127.0.0.1:0".into() } else { folder.path().join("pair") };
    let mut listener = ipc_transports::listen(&format!("{name}:{}", address.display()), options)?;
    let endpoint = listener.endpoint().to_string();
    thread::scope(|scope| {
        let client = scope.spawn(|| ipc_transports::connect(&endpoint, options));
        Ok((listener.accept()?, client.join().unwrap()?))
    })
}

fn block_on<F: Future>(future: F) -> F::Output {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        // tokio allocates once, the first time that a task yields. That must not count as ours.
        tokio::task::yield_now().await;
        future.await
    })
}

#[cfg(unix)]
fn main() -> Outcome<ExitCode> {
    if let Ok(role) = env::var(ROLE) {
        let (_, play) = ROLES.concat().into_iter().find(|(name, _)| *name == role).expect("a role");
        return play().map(|()| ExitCode::SUCCESS);
    }
    thread::spawn(|| {
        thread::sleep(3 * PATIENCE);
        eprintln!("a test has hung");
        process::exit(1);
    });
    let trial = |(name, test): Named| Trial::test(name, move || Ok(test()?));
    let trials = TESTS.concat().into_iter().map(trial).chain([python::trial()]);
    Ok(libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code())
}

#[cfg(not(unix))]
fn main() {
    println!("skipped: these tests need Unix");
}
