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
mod byte_streams;
#[cfg(unix)]
mod children;
#[cfg(unix)]
mod ends;
#[cfg(unix)]
mod forks;
mod harness;
#[cfg(unix)]
mod http;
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
mod shared_sender;
#[cfg(unix)]
mod tcp_endings;
#[cfg(unix)]
mod wait_set;

use std::process::{self, ExitCode};
use std::{env, thread};

use libtest_mimic::{Arguments, Trial};

use self::harness::{Named, Outcome, PATIENCE, ROLE};

#[cfg(unix)]
const TESTS: &[&[Named]] = &[
    activation::TESTS,
    adapters::TESTS,
    allocations::TESTS,
    async_endings::TESTS,
    asynchronous::TESTS,
    basics::TESTS,
    byte_streams::TESTS,
    children::TESTS,
    ends::TESTS,
    forks::TESTS,
    http::TESTS,
    replacing::TESTS,
    runtimes::TESTS,
    server::TESTS,
    #[cfg(all(target_os = "linux", not(ipc_portable)))]
    services::TESTS,
    shared_sender::TESTS,
    tcp_endings::TESTS,
    wait_set::TESTS,
];
#[cfg(unix)]
const ROLES: &[&[Named]] = &[
    activation::ROLES,
    async_endings::ROLES,
    asynchronous::ROLES,
    basics::ROLES,
    byte_streams::ROLES,
    children::ROLES,
    forks::ROLES,
    http::ROLES,
    replacing::ROLES,
    server::ROLES,
    #[cfg(all(target_os = "linux", not(ipc_portable)))]
    services::ROLES,
    tcp_endings::ROLES,
    wait_set::ROLES,
];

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
