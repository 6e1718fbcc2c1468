//! POSIX message queues, one for each direction, with one system call for each message.

use std::io::{self, ErrorKind};

use ipc_core::{AddressKind, Error, Info, Result};
use posixmq::{OpenOptions, PosixMq};

use crate::adapter::{NAP, System};

/// The longest message that Linux allows by default.
const LONGEST: usize = 8192;
/// Messages in a queue. A user's queues may hold 800 KB together, and a run keeps several open.
const CAPACITY: usize = 4;

pub struct MessageQueues {
    outgoing: Queue,
    incoming: Queue,
    buffer: Vec<u8>,
    len: usize,
}

/// A queue that is open twice, so that changing between polling and sleeping takes no system call.
struct Queue {
    sleeping: PosixMq,
    polling: PosixMq,
}

impl MessageQueues {
    fn open([outgoing, incoming]: [&str; 2]) -> Result<Self> {
        let open = |name: &str| {
            let mut options = OpenOptions::readwrite();
            options.create().mode(0o600).capacity(CAPACITY).max_msg_len(LONGEST);
            let both = options.open(name).and_then(|sleeping| {
                Ok(Queue { sleeping, polling: options.nonblocking().open(name)? })
            });
            both.map_err(|cause| Error::io("open a message queue within `ulimit -q`", cause))
        };
        Ok(Self {
            outgoing: open(outgoing)?,
            incoming: open(incoming)?,
            buffer: vec![0; LONGEST],
            len: 0,
        })
    }
}

/// The queue from the host, then the one to it. They are named after the folder, which is unique.
fn names(path: &str) -> [String; 2] {
    let folder = path.rsplit('/').nth(1).unwrap_or_default();
    ["down", "up"].map(|direction| format!("/ipc-rivals{folder}-{direction}"))
}

impl System for MessageQueues {
    const INFO: Info = Info::new("posix_mq", "POSIX message queues, to 8 KB", AddressKind::Path);
    const MAX_MESSAGE: usize = LONGEST;

    fn host(path: &str, invite: impl FnOnce() -> Result<()>) -> Result<Self> {
        let [down, up] = names(path);
        let host = Self::open([&down, &up]).and_then(|host| invite().map(|()| host));
        for name in [down, up] {
            // It fails only for a queue that could not be made.
            let _ = posixmq::remove_queue(&name);
        }
        host
    }

    fn join(path: &str, joined: impl FnOnce() -> Result<()>) -> Result<Self> {
        let [down, up] = names(path);
        Self::open([&up, &down]).and_then(|guest| joined().map(|()| guest))
    }

    fn send(&mut self, message: &[u8], sleeps: bool) -> Result<bool> {
        got_through(match sleeps {
            true => self.outgoing.sleeping.send_timeout(0, message, NAP),
            false => self.outgoing.polling.send(0, message),
        })
    }

    fn receive(&mut self, sleeps: bool) -> Result<bool> {
        let received = match sleeps {
            true => self.incoming.sleeping.recv_timeout(&mut self.buffer, NAP),
            false => self.incoming.polling.recv(&mut self.buffer),
        };
        got_through(received.map(|(_priority, len)| self.len = len))
    }

    fn message(&self) -> &[u8] {
        &self.buffer[..self.len]
    }
}

fn got_through(outcome: io::Result<()>) -> Result<bool> {
    match outcome {
        Ok(()) => Ok(true),
        Err(cause) if matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
            Ok(false)
        }
        Err(cause) => Err(Error::io("use a message queue", cause)),
    }
}
