//! What is measured.

use std::fmt;

use serde::{Deserialize, Serialize};

const KB: usize = 1 << 10;
const MB: usize = 1 << 20;

/// Which of a row's two programs runs.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Way {
    Usual,
    Ours,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Protocol {
    /// Unary calls with Protobuf, all on one connection.
    Grpc,
    /// `POST` requests of HTTP/1.1, with a connection for each that is in flight.
    Http,
}

/// Requests and replies that both have `size` bytes.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Calls {
    pub protocol: Protocol,
    pub multi_thread: bool,
    pub size: usize,
    pub in_flight: usize,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Row {
    Calls(Calls),
    Logger,
    /// The usual way is a socket that is written for each line, or through a buffer.
    Burst {
        is_buffered: bool,
    },
}

impl Row {
    pub fn all() -> impl Iterator<Item = Self> {
        let loads = [(64, 1), (64, 64), (64 * KB, 1), (MB, 1)];
        let stacks = [Protocol::Grpc, Protocol::Http].map(|it| [(it, false), (it, true)]);
        let calls = stacks.into_iter().flatten().flat_map(move |(protocol, multi_thread)| {
            loads.map(|(size, in_flight)| Calls { protocol, multi_thread, size, in_flight })
        });
        let bursts = [false, true].map(|is_buffered| Self::Burst { is_buffered });
        calls.map(Self::Calls).chain([Self::Logger]).chain(bursts)
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Calls { protocol, multi_thread, size, in_flight } = match *self {
            Self::Calls(calls) => calls,
            Self::Logger => return f.write_str("logger, 8 threads, 200 B"),
            Self::Burst { is_buffered } => {
                let usual = if is_buffered { "buffered" } else { "unbuffered" };
                return write!(f, "burst of 10,000 × 200 B, {usual} socket");
            }
        };
        let protocol = match protocol {
            Protocol::Grpc => "gRPC",
            Protocol::Http => "HTTP/1",
        };
        let runtime = if multi_thread { "multi-thread" } else { "current-thread" };
        let size = match size {
            MB.. => format!("{} MB", size / MB),
            KB.. => format!("{} KB", size / KB),
            _ => format!("{size} B"),
        };
        write!(f, "{protocol}, {runtime}, {size} × {in_flight}")
    }
}
