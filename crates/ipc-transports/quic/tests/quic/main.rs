//! What the conformance suite cannot know about QUIC: certificates, lost packets and two hosts.

#[cfg(unix)]
mod certificates;
#[cfg(unix)]
mod embedding;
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
        trials.push(two_hosts::trial());
    }
    #[cfg(unix)]
    trials.extend([certificates::TESTS, embedding::TESTS].concat().into_iter().map(
        |(name, test)| {
            Trial::test(name, move || {
                test();
                Ok(())
            })
        },
    ));
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
