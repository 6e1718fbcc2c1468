//! Kills peers at random, lets receivers lag and gives sends up over every transport,
//! and sends mixed messages through `shm_ring`. It reports losses, hangs, leaks and the time that
//! it takes to notice a death.
//!
//! ```text
//! cargo run --release -p ipc-transport-conformance --example soak -- --help
//! ```

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use ipc_transport_conformance::{Subject, soak};
use ipc_transports::registry::{self, Visitor};
use ipc_transports::{Info, Result, Transport};

/// Kills peers at random, lets receivers lag, gives sends up and streams mixed messages. Exits with 1
/// if anything is lost, hangs or leaks, or if a death is noticed late.
#[derive(Parser)]
struct Arguments {
    /// The transports that get the kills and the rounds [default: all in this build]
    #[arg(short, long, value_delimiter = ',', value_parser = name)]
    method: Vec<&'static str>,
    /// Kills for each transport
    #[arg(long, default_value_t = 1000)]
    kills: usize,
    /// Kills for a transport that takes seconds to notice a death
    #[arg(long, default_value_t = 50)]
    slow_kills: usize,
    /// Rounds with a lagging receiver or a given-up send, for each transport. Five times as many end
    /// in a close, a shutdown or a fork
    #[arg(long, default_value_t = 120)]
    rounds: u64,
    /// The transports that carry the mixed messages [default: shm_ring, if it is among the methods]
    #[arg(long, value_delimiter = ',', value_parser = name)]
    stream: Vec<&'static str>,
    /// Mixed messages for each of those
    #[arg(long, default_value_t = 100_000_000)]
    messages: u64,
    /// Batches of kills at once. More of them than cores delays the noticing
    #[arg(long, default_value_t = 2)]
    jobs: usize,
    /// Decides the sizes, the moments and the delays
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

fn name(text: &str) -> Result<&'static str> {
    Ok(registry::find(text)?.info()?.name)
}

/// What point 3 of the contract allows.
fn target(info: &Info) -> Duration {
    let is_slow = info.name == "udp" || info.name.starts_with("quic");
    Duration::from_millis(if is_slow { 2000 } else { 100 })
}

struct ToSubject;

impl Visitor for ToSubject {
    type Output = Subject;

    fn visit<T: Transport + 'static>(self) -> Subject {
        Subject::of::<T>()
    }
}

fn main() -> ExitCode {
    let Arguments {
        method: mut killed,
        kills,
        slow_kills,
        rounds,
        stream: mut streamed,
        messages,
        jobs,
        seed,
    } = Arguments::parse();
    if killed.is_empty() {
        killed.extend(ipc_transports::available().map(|info| info.name));
    }
    if streamed.is_empty() {
        streamed.extend(killed.iter().find(|&&name| name == "shm_ring"));
    }
    let subjects = registry::entries().iter().flat_map(|entry| entry.visit(ToSubject));
    let plan = soak::Plan { killed, kills, slow_kills, target, streamed, messages, jobs, seed };
    soak::run_with_rounds(subjects, &plan, rounds)
}
