//! A sender that is quiet, and then sends many lines at once. A burst is timed from its first send
//! until the receiver has said that it checked them all.

use std::io::{BufReader, BufWriter, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use ipc_transports::{Listener, Options, Transport, payload};

use crate::rows::Way;
use crate::turn::{Tally, Turn, announce};

const LINES: u64 = 10_000;
/// A line has its number, and then a text.
const LINE: usize = 200;
const TEXT: usize = 8;
const PAUSE: Duration = Duration::from_millis(10);
/// The size of the buffers round a socket.
const BUFFER: usize = 64 << 10;

/// What the two programs need of their connection.
trait Lines {
    fn send(&mut self, line: &[u8]) -> Result<()>;
    /// Sends what is buffered, and waits for a line.
    fn recv(&mut self) -> Result<&[u8]>;
}

impl<T: Transport> Lines for T {
    fn send(&mut self, line: &[u8]) -> Result<()> {
        Ok(Transport::send(self, line)?)
    }

    fn recv(&mut self) -> Result<&[u8]> {
        Ok(Transport::recv(self)?)
    }
}

/// The standard library's socket, with each line's length before it.
struct Socket {
    reader: BufReader<UnixStream>,
    writer: BufWriter<UnixStream>,
    /// Whether lines wait in the writer until the next receive. If not, each takes one `write`.
    is_buffered: bool,
    line: Vec<u8>,
}

impl Socket {
    fn new(stream: UnixStream, is_buffered: bool) -> Result<Self> {
        let reader = BufReader::with_capacity(BUFFER, stream.try_clone()?);
        Ok(Self {
            reader,
            writer: BufWriter::with_capacity(BUFFER, stream),
            is_buffered,
            line: Vec::new(),
        })
    }
}

impl Lines for Socket {
    fn send(&mut self, line: &[u8]) -> Result<()> {
        self.writer.write_all(&u32::try_from(line.len())?.to_le_bytes())?;
        self.writer.write_all(line)?;
        if !self.is_buffered {
            self.writer.flush()?;
        }
        Ok(())
    }

    fn recv(&mut self) -> Result<&[u8]> {
        self.writer.flush()?;
        let mut length = [0; 4];
        self.reader.read_exact(&mut length)?;
        self.line.resize(u32::from_le_bytes(length) as usize, 0);
        self.reader.read_exact(&mut self.line)?;
        Ok(&self.line)
    }
}

pub fn collect(turn: &Turn) -> Result<()> {
    if turn.way == Way::Usual {
        let listener = UnixListener::bind(&turn.path)?;
        announce();
        check_bursts(Socket::new(listener.accept()?.0, false)?)
    } else {
        let mut listener = ipc_transports::listen(&turn.endpoint(), &Options::default())?;
        announce();
        check_bursts(listener.accept()?)
    }
}

pub fn send(is_buffered: bool, turn: &Turn) -> Result<Vec<Tally>> {
    if turn.way == Way::Usual {
        send_bursts(Socket::new(UnixStream::connect(&turn.path)?, is_buffered)?, turn)
    } else {
        send_bursts(ipc_transports::connect(&turn.endpoint(), &Options::default())?, turn)
    }
}

/// Checks every line, and answers each burst with its count so far. An empty line ends them.
fn check_bursts(mut sender: impl Lines) -> Result<()> {
    let (expected, mut count) = (payload::request(1, LINE), 0u64);
    while let line @ [_, ..] = sender.recv()? {
        let is_right = line[..TEXT] == count.to_le_bytes() && line[TEXT..] == expected[TEXT..];
        ensure!(is_right, "a line has arrived changed or out of order");
        count += 1;
        if count % LINES == 0 {
            sender.send(&count.to_le_bytes())?;
        }
    }
    sender.send(&[])?;
    loop {
        thread::park();
    }
}

fn send_bursts(mut collector: impl Lines, turn: &Turn) -> Result<Vec<Tally>> {
    let (timed, mut line, mut tally) = (turn.timed(), payload::request(1, LINE), Tally::default());
    while Instant::now() < timed.end {
        thread::sleep(PAUSE);
        let start = Instant::now();
        for _ in 0..LINES {
            line[..TEXT].copy_from_slice(&tally.all.to_le_bytes());
            collector.send(&line)?;
            tally.all += 1;
        }
        ensure!(collector.recv()? == tally.all.to_le_bytes(), "a line was lost");
        if start >= timed.start {
            tally.timed += LINES;
            tally.latencies.push(start.elapsed());
        }
    }
    collector.send(&[])?;
    collector.recv()?;
    Ok(vec![tally])
}
