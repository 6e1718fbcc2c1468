//! A script of sends and receives, and the log of playing it.

use std::collections::VecDeque;
use std::time::Duration;

use ipc_core::{Deadline, Error, Result};
use serde::{Deserialize, Serialize};

use crate::link::Link;
use crate::message::{self, Stamp};

/// The length of the message that ends a script, which no step sends.
const LAST: usize = 777;

/// A burst of calls that each wait for `micros`. With 0 they are the `try_` calls.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Step {
    /// Each message is tried up to `tries` times, and then abandoned.
    Send {
        count: u8,
        len: usize,
        micros: u64,
        tries: u8,
        in_place: bool,
    },
    Receive {
        count: u8,
        micros: u64,
    },
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Log {
    pub(crate) sent: VecDeque<Stamp>,
    pub(crate) received: Vec<Stamp>,
}

impl Log {
    fn send(&mut self, link: &mut Link, bytes: &[u8], micros: u64, in_place: bool) -> Result<bool> {
        let timeout = Duration::from_micros(micros);
        let outcome = if in_place {
            link.send_up_to_by(bytes.len() + 3, Deadline::after(timeout), &mut |lent| {
                lent[..bytes.len()].copy_from_slice(bytes);
                Some(bytes.len())
            })
        } else if micros > 0 {
            link.send_timeout(bytes, timeout)
        } else {
            link.try_send(bytes)?.then_some(()).ok_or(Error::timed_out("room"))
        };
        match outcome {
            Ok(()) => self.sent.push_back(Stamp::of(bytes)),
            Err(Error::TimedOut { .. }) => return Ok(false),
            Err(other) => return Err(other),
        }
        Ok(true)
    }

    fn receive(&mut self, link: &mut Link, micros: u64) -> Result<()> {
        let outcome = match micros {
            0 => link.try_recv(),
            _ => link.recv_timeout(Duration::from_micros(micros)).map(Some),
        };
        match outcome {
            Err(Error::TimedOut { .. }) => {}
            outcome => self.received.extend(outcome?.map(Stamp::of)),
        }
        Ok(())
    }
}

/// Runs one side's script, and then goes on until each side has had the other's last message.
pub(crate) fn play(link: &mut Link, steps: &[Step]) -> Result<Log> {
    let (mut log, mut id) = (Log::default(), 0);
    for step in steps {
        match *step {
            Step::Send { count, len, micros, tries, in_place } => {
                for _ in 0..count {
                    id += 1;
                    let bytes = message::new(id, len);
                    for _ in 0..tries {
                        if log.send(link, &bytes, micros, in_place)? {
                            break;
                        }
                    }
                }
            }
            Step::Receive { count, micros } => {
                (0..count).try_for_each(|_| log.receive(link, micros))?;
            }
        }
    }
    while !log.send(link, &message::new(0, LAST), 200, false)? {
        log.receive(link, 200)?;
    }
    while log.received.last() != Some(&Stamp::new(0, LAST)) {
        log.received.push(Stamp::of(link.recv()?));
    }
    Ok(log)
}
