//! The contract of a broadcast, over real sockets and shared memory.
//!
//! Where a process must die, it is a copy of this program that its arguments give a role.

#![cfg_attr(not(unix), allow(unused))]

#[cfg(unix)]
mod addresses;
#[cfg(unix)]
mod deaths;
#[cfg(unix)]
mod delivery;
#[cfg(unix)]
mod event_loops;
#[cfg(unix)]
mod forks;
#[cfg(unix)]
mod harness;
#[cfg(all(target_os = "linux", not(ipc_portable)))]
mod hosts;
#[cfg(unix)]
mod membership;
#[cfg(all(target_os = "linux", not(ipc_portable)))]
mod privacy;
#[cfg(unix)]
mod rig;
#[cfg(all(target_os = "linux", not(ipc_portable)))]
mod shortages;
#[cfg(unix)]
mod shrinking;
#[cfg(unix)]
mod topics;
#[cfg(all(target_os = "linux", not(ipc_portable)))]
mod users;

#[cfg(unix)]
use ipc_transport_conformance::soak::broadcast::{self as soak, fork, pattern};

#[cfg(unix)]
fn main() -> harness::Outcome<std::process::ExitCode> {
    use libtest_mimic::{Arguments, Trial};

    let arguments = Vec::from_iter(std::env::args().skip(1));
    if let Some(outcome) =
        [soak::play, deaths::play, topics::play].iter().find_map(|it| it(&arguments))
    {
        return outcome.map(|()| std::process::ExitCode::SUCCESS);
    }
    std::thread::spawn(|| {
        std::thread::sleep(4 * rig::PATIENCE);
        eprintln!("a test has hung");
        std::process::exit(1);
    });
    let tests = [
        addresses::TESTS,
        deaths::TESTS,
        delivery::TESTS,
        event_loops::TESTS,
        forks::TESTS,
        #[cfg(all(target_os = "linux", not(ipc_portable)))]
        &[hosts::TESTS, privacy::TESTS, shortages::TESTS, users::TESTS].concat(),
        membership::TESTS,
        shrinking::TESTS,
        topics::TESTS,
    ]
    .concat();
    let trials = tests.into_iter().map(|(name, test)| Trial::test(name, move || Ok(test()?)));
    // A child holds copies of this process's sockets until it has started, which would delay the
    // ends that other tests expect.
    let arguments = Arguments { test_threads: Some(1), ..Arguments::from_args() };
    Ok(libtest_mimic::run(&arguments, trials.collect()).exit_code())
}

#[cfg(not(unix))]
fn main() {
    println!("skipped: these tests need Unix");
}
