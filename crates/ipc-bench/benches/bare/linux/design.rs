//! Which bare loops there are, and which transport each is set against.

use std::fmt;

use ipc_core::Wait;
use serde::{Deserialize, Serialize};

use super::size_name;

/// The largest power of two that fits in a UDP datagram.
const LARGEST_UDP: usize = 32 << 10;
/// What [`Style::Pieces`] writes at a time.
pub const PIECE: usize = 64 << 10;

/// A row of the table.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub transport: &'static str,
    pub mechanism: Mechanism,
    pub wait: Wait,
}

pub const ROWS: &[Row] = &[
    Row::new("stdin_stdout", Mechanism::Pipe, Wait::Spin),
    Row::new("stdin_stdout", Mechanism::Pipe, Wait::Block),
    Row::new("named_pipe", Mechanism::Pipe, Wait::Spin),
    Row::new("named_pipe", Mechanism::Pipe, Wait::Block),
    Row::new("tcp_nodelay", Mechanism::Tcp, Wait::Spin),
    Row::new("tcp_nodelay", Mechanism::Tcp, Wait::Block),
    Row::new("udp", Mechanism::Udp, Wait::Spin),
    Row::new("udp", Mechanism::Udp, Wait::Block),
    Row::new("unix_stream", Mechanism::UnixStream, Wait::Spin),
    Row::new("unix_stream", Mechanism::UnixStream, Wait::Block),
    Row::new("unix_datagram", Mechanism::UnixDatagram, Wait::Spin),
    Row::new("unix_datagram", Mechanism::UnixDatagram, Wait::Block),
    Row::new("iceoryx2", Mechanism::Iceoryx2, Wait::Spin),
    Row::new("shared_memory", Mechanism::SharedMemory, Wait::Spin),
];

impl Row {
    const fn new(transport: &'static str, mechanism: Mechanism, wait: Wait) -> Self {
        Self { transport, mechanism, wait }
    }

    /// The name of one of its cells.
    pub fn name(&self, size: usize) -> String {
        format!("{}/{}/{size}", self.transport, self.wait)
    }
}

/// One bare loop.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Design {
    pub mechanism: Mechanism,
    pub spins: bool,
    pub size: usize,
    pub style: Style,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mechanism {
    Pipe,
    Tcp,
    Udp,
    UnixStream,
    UnixDatagram,
    Iceoryx2,
    SharedMemory,
}

/// Ways to write a loop. Which is fastest depends on the machine and the size, so all are run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Style {
    /// With buffers that hold a whole message. Each of the others changes one thing.
    Plain,
    /// Spins in `poll`, which takes none of the locks that the sender needs, and then reads.
    Polled,
    /// Has a pair of sockets for each direction.
    OneWay,
    /// Leaves the size of the buffers to the kernel.
    DefaultBuffers,
    /// Writes a [`PIECE`] at a time, so that the two sides copy at once.
    Pieces,
    /// Borrows the next sample, and returns the last one, while the peer works.
    LoanAhead,
    /// Gives each event a cache line of its own.
    Apart,
    /// Pauses before it waits, so that its polling does not take the line from the peer at once.
    Paused,
}

impl Mechanism {
    /// The size that stands for `column`, if any.
    pub fn nearest_size(self, column: usize) -> Option<usize> {
        match self {
            Self::Udp => (column <= 2 * LARGEST_UDP).then_some(column.min(LARGEST_UDP)),
            _ => Some(column),
        }
    }

    /// The styles that can make a difference.
    pub fn styles(self, wait: Wait, size: usize) -> Vec<Style> {
        let is_kernel = !matches!(self, Self::Iceoryx2 | Self::SharedMemory);
        let is_stream = matches!(self, Self::Pipe | Self::Tcp | Self::UnixStream);
        let styles = [
            (Style::Plain, true),
            (Style::Polled, is_kernel && wait == Wait::Spin),
            (Style::OneWay, matches!(self, Self::Udp | Self::UnixStream | Self::UnixDatagram)),
            (Style::DefaultBuffers, is_stream && size >= PIECE),
            (Style::Pieces, is_kernel && size > PIECE),
            (Style::LoanAhead, self == Self::Iceoryx2),
            (Style::Apart, self == Self::SharedMemory),
            (Style::Paused, self == Self::SharedMemory),
        ];
        styles.into_iter().filter_map(|(style, applies)| applies.then_some(style)).collect()
    }

    pub fn target(self) -> Target {
        match self {
            Self::SharedMemory => Target { ratio: 1.15, from: 1 << 10 },
            _ => Target { ratio: 1.10, from: 0 },
        }
    }
}

/// The most that a transport's time may be of the bare loop's, from some size up.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    ratio: f64,
    from: usize,
}

impl Target {
    pub fn is_missed(self, size: usize, ratio: f64) -> bool {
        size >= self.from && ratio > self.ratio
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.2}", self.ratio)?;
        if self.from > 0 { write!(f, " from {}", size_name(self.from)) } else { Ok(()) }
    }
}
