//! What the conformance suite cannot know about QUIC: certificates, lagging, other processes and two hosts.

#[cfg(unix)]
mod certificates;
#[cfg(target_os = "linux")]
mod clock;
#[cfg(unix)]
mod embedding;
#[cfg(unix)]
mod lagging;
#[cfg(target_os = "linux")]
mod processes;
#[cfg(target_os = "linux")]
mod two_hosts;

use libtest_mimic::{Arguments, Trial};

fn main() {
    #[allow(unused_mut, reason = "only Unix has tests")]
    let mut trials: Vec<Trial> = Vec::new();
    #[cfg(target_os = "linux")]
    {
        if let Some(role) = std::env::var_os(two_hosts::ROLE) {
            return two_hosts::play(&role);
        }
        if let Ok(seconds) = std::env::var(clock::DATE) {
            return clock::play(&seconds);
        }
        if let Ok(part) = std::env::var(processes::PART) {
            return processes::play(&part);
        }
        trials.push(two_hosts::trial());
        trials.extend([clock::TESTS, processes::TESTS].concat().into_iter().map(trial));
    }
    #[cfg(unix)]
    trials.extend(
        [certificates::TESTS, embedding::TESTS, lagging::TESTS].concat().into_iter().map(trial),
    );
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

#[cfg(unix)]
fn trial((name, test): (&'static str, fn())) -> Trial {
    Trial::test(name, move || {
        test();
        Ok(())
    })
}
