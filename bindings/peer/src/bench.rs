//! Round trips over `shm_ring`, as the Python and C benchmarks make them.
//!
//! Both directions go through the same three patterns, where byte `i` of pattern `k` is
//! `(i + k) % 251`. A reply has the pattern after its request's. So every byte of a message differs
//! from what came before it, and every byte is written and checked.

use std::error::Error;
use std::time::Instant;

use ipc_transports::{Listener, Options, ShmRing, Transport};

/// Each request with its reply.
fn exchanges(size: usize) -> [(Vec<u8>, Vec<u8>); 3] {
    let pattern = |k: usize| (0..size).map(|i| ((i + k % 3) % 251) as u8).collect();
    [0, 2, 1].map(|k| (pattern(k), pattern(k + 1)))
}

/// Prints `ready`, and answers one client until it leaves.
pub(crate) fn pong(path: &str, size: usize) -> Result<(), Box<dyn Error>> {
    let mut listener = ShmRing::listen(path, &Options::default())?;
    println!("ready");
    let mut client = listener.accept()?;
    for (request, reply) in exchanges(size).iter().cycle() {
        match client.recv() {
            Err(ipc_transports::Error::Disconnected { .. }) => break,
            received => assert!(received? == request, "a request is wrong"),
        }
        client.send(reply)?;
    }
    Ok(())
}

/// Makes `rounds` round trips to warm up and as many again, and prints their mean in nanoseconds.
pub(crate) fn ping(path: &str, size: usize, rounds: usize) -> Result<(), Box<dyn Error>> {
    let mut server = ShmRing::connect(path, &Options::default())?;
    let exchanges = exchanges(size);
    let (mut exchanges, mut start) = (exchanges.iter().cycle(), Instant::now());
    for _ in 0..2 {
        start = Instant::now();
        for (request, reply) in exchanges.by_ref().take(rounds) {
            server.send(request)?;
            assert!(server.recv()? == reply, "a reply is wrong");
        }
    }
    println!("{:.1}", start.elapsed().as_nanos() as f64 / rounds as f64);
    Ok(())
}
