//! Eight threads that send lines to one collector, through a `SharedSender` or a `Mutex`.

use std::ops::Range;
use std::sync::Mutex;
use std::thread;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use ipc_transports::{Listener, Options, SharedSender, Transport, payload};

use crate::rows::Way;
use crate::turn::{Tally, Turn, announce};

const THREADS: u8 = 8;
/// A line has its thread's number, its own number, and a text.
const LINE: usize = 200;
const TEXT: usize = 9;
/// One line in this many is timed, since reading the clock costs as much as sending.
const SAMPLE: u64 = 64;

/// Checks every line, and that each thread's come in order. An empty message ends them.
pub fn collect(turn: &Turn) -> Result<()> {
    let mut listener = ipc_transports::listen(&turn.endpoint(), &Options::default())?;
    announce();
    let (mut program, expected) = (listener.accept()?, payload::request(1, LINE));
    let mut counts = [0u64; THREADS as usize];
    while let line @ [thread, ..] = program.recv()? {
        let count = &mut counts[usize::from(*thread)];
        let is_right = line[1..TEXT] == count.to_le_bytes() && line[TEXT..] == expected[TEXT..];
        ensure!(is_right, "a line has arrived changed or out of order");
        *count += 1;
    }
    program.send(&counts.iter().sum::<u64>().to_le_bytes())?;
    loop {
        thread::park();
    }
}

pub fn log(turn: &Turn) -> Result<Vec<Tally>> {
    let connection = ipc_transports::connect(&turn.endpoint(), &Options::default())?;
    let (sender, mut receiver) = connection.split()?;
    let tallies = if turn.way == Way::Usual {
        let sender = Mutex::new(sender);
        from_threads(turn, |line| sender.lock().expect("no thread panics").send(line))
    } else {
        let sender = SharedSender::new(sender);
        from_threads(turn, |line| sender.send(line))
    }?;
    let sent: u64 = tallies.iter().map(|it| it.all).sum();
    ensure!(receiver.recv()? == sent.to_le_bytes(), "a line was lost");
    Ok(tallies)
}

fn from_threads(
    turn: &Turn,
    send: impl Fn(&[u8]) -> ipc_transports::Result<()> + Sync,
) -> Result<Vec<Tally>> {
    let (timed, send) = (&turn.timed(), &send);
    let tallies = thread::scope(|scope| {
        let threads: Vec<_> =
            (0..THREADS).map(|it| scope.spawn(move || write(it, timed, send))).collect();
        threads.into_iter().map(|it| it.join().map_err(|_| anyhow!("a thread panicked"))?).collect()
    });
    send(&[])?;
    tallies
}

fn write(
    thread: u8,
    timed: &Range<Instant>,
    send: impl Fn(&[u8]) -> ipc_transports::Result<()>,
) -> Result<Tally> {
    let (mut line, mut tally) = (payload::request(1, LINE), Tally::default());
    line[0] = thread;
    loop {
        line[1..TEXT].copy_from_slice(&tally.all.to_le_bytes());
        let start = (tally.all % SAMPLE == 0).then(Instant::now);
        if start.is_some_and(|start| start >= timed.end) {
            return Ok(tally);
        }
        send(&line)?;
        tally.all += 1;
        if let Some(start) = start.filter(|&start| start >= timed.start) {
            tally.timed += SAMPLE;
            tally.latencies.push(start.elapsed());
        }
    }
}
