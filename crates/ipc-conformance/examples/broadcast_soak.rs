//! Kills and restarts a publisher and subscribers of both kinds at random, while every process checks
//! each byte that it gets. They also fork, close and start again by themselves. Exits with 1 if
//! anything is lost, torn, stuck or leaked. With `topic` it has several publishers on a topic, and also stops
//! members.
//!
//! ```text
//! cargo run --release -p ipc-transport-conformance --example broadcast_soak -- [topic] [KILLS [SEED]]
//! ```

#[cfg(unix)]
use ipc_transport_conformance::soak::broadcast as soak;

#[cfg(unix)]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    if let Some(outcome) = soak::play(&arguments) {
        return outcome;
    }
    let (run, arguments): (fn(_, _) -> _, _) = match &arguments[..] {
        [first, rest @ ..] if first == "topic" => (soak::topic::run, rest),
        all => (soak::run, all),
    };
    let number = |index: usize, default| arguments.get(index).map_or(Ok(default), |it| it.parse());
    let usage = |_| "usage: broadcast_soak [topic] [KILLS [SEED]]";
    println!("{}", run(number(0, 1000).map_err(usage)?, number(1, 0).map_err(usage)?)?);
    Ok(())
}

#[cfg(not(unix))]
fn main() {
    println!("broadcast needs Unix");
}
