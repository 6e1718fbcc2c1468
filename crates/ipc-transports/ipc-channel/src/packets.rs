//! Messages as packets, each of which ipc-channel sends in one system call or not at all.
//!
//! A packet has no header, which would take a copy to add. Its length says what it is:
//!
//! | Length | Meaning |
//! |---|---|
//! | less than `FULL` | the end of a message, and mostly all of it |
//! | `FULL` | a part of a message, with more to follow |
//! | `FULL + 1` | an end of `FULL` bytes, and a byte of padding |
//! | `FULL + 2` | the parts so far are void: their send timed out |
//! | `FULL + 3` | an abrupt end: the sender has panicked |

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use ipc_channel::ipc::{IpcBytesReceiver, IpcBytesSender};
use ipc_channel::platform::OsIpcSender;
use ipc_channel::{IpcError, TryRecvError};
use ipc_core::half::RecvHalf;
use ipc_core::{Deadline, Error, Readiness, Result};
use ipc_link::fragment::Piece;
use ipc_link::packets::{PacketSender, PacketSink};
use ipc_link::rendezvous::Session;
use ipc_link::trim::{self, LARGE, SendBuffers, Timer, Trim};
use ipc_link::{Duplex, MESSAGE, ROOM, ReadBudget, StickyEnd};
use ipc_sys::unfinished::is_unfinished;
use ipc_sys::{Interest, SharedBytes, Socket, check_now, fd, heap, wait_for};
use ipc_wait::{Attempt, Policy, Waiter};
use rustix::io::ioctl_fionbio;

use crate::sys::Ends;

const FULL: usize = (128 << 10) + 1;
const VOID: usize = FULL + 2;
const CUT_OFF: usize = FULL + 3;
/// After this many packets, a receive checks its deadline even though more keep coming.
const UNTIMED_PACKETS: u32 = 64;

/// The halves of a connection.
pub(crate) fn over(
    ends: Ends,
    session: &Session,
) -> Result<Duplex<ChannelSender, ChannelReceiver>> {
    let most = OsIpcSender::get_max_fragment_size();
    if most < CUT_OFF {
        return Err(Error::unsupported(format_args!(
            "a socket holds {most} bytes, and ipc_channel needs {CUT_OFF}; \
             raise net.core.wmem_default"
        )));
    }
    let Ends { sender, send_socket, receiver, recv_socket } = ends;
    let adopt = |socket, never_blocks| -> Result<Arc<Socket>> {
        let socket = Arc::new(Socket::adopt(socket)?.ending_on_drop());
        ioctl_fionbio(&socket, never_blocks)
            .map_err(|errno| Error::io("set up a socket", errno))?;
        session.controls.shut_down(&socket);
        Ok(socket)
    };
    let (send_socket, recv_socket) = (adopt(send_socket, true)?, adopt(recv_socket, false)?);
    let (limit, waiter) =
        (session.max_message, || Waiter::for_kernel(Policy::of(&session.options)));
    let sink = ChannelSink { sender, socket: send_socket, waiter: waiter(), unfinished: false };
    let sender = PacketSender::new(sink, limit);
    let receiver = ChannelReceiver {
        receiver,
        socket: recv_socket,
        waiter: waiter(),
        last: Vec::new(),
        unplaced: None,
        has_message: false,
        end: StickyEnd::default(),
        parts: Parts::default(),
        send_buffers: sender.buffers(),
        limit,
    };
    Ok(Duplex { sender, receiver })
}

/// Sends messages.
pub(crate) type ChannelSender = PacketSender<ChannelSink>;

/// Sends packets.
#[derive(Debug)]
pub struct ChannelSink {
    sender: IpcBytesSender,
    socket: Arc<Socket>,
    waiter: Waiter,
    /// Whether the last packet promised more.
    unfinished: bool,
}

impl PacketSink for ChannelSink {
    fn capacity(&self) -> usize {
        FULL
    }

    fn put(&mut self, piece: Piece, part: &[u8], deadline: Deadline) -> Result<()> {
        if piece.offset == 0 && self.unfinished {
            self.send(&vec![0; VOID], deadline)?;
        }
        if part.len() == FULL && (piece.total - piece.offset) as usize == FULL {
            return self.send(&[part, &[0]].concat(), deadline);
        }
        self.send(part, deadline)
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        check_now(Readiness::wait_for(fd(&self.socket), Interest::Send))
    }
}

impl ChannelSink {
    fn send(&mut self, packet: &[u8], deadline: Deadline) -> Result<()> {
        let Self { sender, socket, waiter, .. } = self;
        // In a forked child, this takes the socket over.
        let socket = fd(socket);
        let send = || unless_early("send", sender.send(packet));
        if send()?.is_none() {
            waiter.wait(deadline, ROOM, |attempt, until| {
                if attempt == Attempt::Sleep {
                    wait_for(&socket, Interest::Send, until)?;
                }
                send()
            })?;
        }
        self.unfinished = packet.len() == FULL;
        Ok(())
    }
}

impl Drop for ChannelSink {
    fn drop(&mut self) {
        if is_unfinished() && self.socket.is_owned() {
            // This makes room, however full the socket is.
            self.socket.request_buffers(usize::MAX);
            let _ = self.send(&vec![0; CUT_OFF], Deadline::NOW);
        }
    }
}

/// Receives messages.
#[derive(Debug)]
pub struct ChannelReceiver {
    receiver: IpcBytesReceiver,
    socket: Arc<Socket>,
    waiter: Waiter,
    /// The last message, if it came in one packet.
    last: Vec<u8>,
    /// A packet that there was no memory for in `parts`.
    unplaced: Option<Vec<u8>>,
    /// Whether the last message has yet to be taken.
    has_message: bool,
    end: StickyEnd,
    parts: Parts,
    send_buffers: SendBuffers,
    limit: usize,
}

/// The parts of a message that is longer than a packet.
#[derive(Debug, Default)]
struct Parts {
    bytes: Vec<u8>,
    unfinished: bool,
    timer: Timer,
}

impl Parts {
    /// Forgets a message that was delivered or voided.
    fn clear(&mut self) {
        self.note_use();
        self.bytes.clear();
        self.unfinished = false;
    }

    fn note_use(&mut self) {
        if self.bytes.len() > LARGE {
            self.timer.restart();
        }
    }
}

impl Trim for Parts {
    fn trim(&mut self) -> Option<Duration> {
        let len = self.bytes.len();
        self.timer.check(|| heap::shrink(&mut self.bytes, len))
    }
}

impl Trim for ChannelReceiver {
    fn trim(&mut self) -> Option<Duration> {
        (&mut self.parts, &mut self.send_buffers).trim()
    }
}

impl RecvHalf for ChannelReceiver {
    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        self.wait(deadline)?;
        self.has_message = false;
        Ok(self.message())
    }

    fn recv_into_by(&mut self, buffer: &mut Vec<u8>, deadline: Deadline) -> Result<()> {
        self.wait(deadline)?;
        self.has_message = true;
        SharedBytes::from(self.message()).copy_into(buffer)?;
        self.has_message = false;
        Ok(())
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        if self.has_message || self.unplaced.is_some() || self.end.check().is_err() {
            return Ok(Readiness::Ready);
        }
        self.end_loan();
        let trim_in = self.trim();
        check_now(Readiness::wait_for(fd(&self.socket), Interest::Recv).recheck_in(trim_in))
    }
}

impl ChannelReceiver {
    /// Waits for a message, unless the last one has yet to be taken.
    fn wait(&mut self, deadline: Deadline) -> Result<()> {
        if self.has_message {
            return Ok(());
        }
        self.end.check()?;
        // Freed first, so that ipc-channel gets the same warm memory again.
        self.end_loan();
        let mut budget = ReadBudget::new(UNTIMED_PACKETS, deadline);
        loop {
            budget.check()?;
            let packet = match self.unplaced.take() {
                Some(packet) => packet,
                None => trim::wait(self, deadline, Self::take)
                    .map_err(|error| self.end.note(error, self.parts.unfinished))?,
            };
            let parts = &mut self.parts;
            match packet.len() {
                CUT_OFF.. => return Err(self.end.note(Error::cut_off(), true)),
                VOID => {
                    parts.clear();
                    continue;
                }
                _ => {}
            }
            let part = &packet[..packet.len().min(FULL)];
            let len = parts.bytes.len() + part.len();
            if len > self.limit {
                return Err(Error::protocol(format_args!(
                    "the peer sent {len} bytes of a message, past the limit of {}",
                    self.limit
                )));
            }
            if len < FULL {
                self.last = packet;
                return Ok(());
            }
            if len > parts.bytes.capacity() {
                if let Err(error) = heap::grow(&mut parts.bytes, (2 * len).min(self.limit)) {
                    self.unplaced = Some(packet);
                    return Err(error);
                }
            }
            parts.bytes.extend_from_slice(part);
            parts.unfinished = packet.len() == FULL;
            parts.note_use();
            if !parts.unfinished {
                return Ok(());
            }
        }
    }

    fn message(&self) -> &[u8] {
        if self.parts.bytes.is_empty() { &self.last } else { &self.parts.bytes }
    }

    fn end_loan(&mut self) {
        self.last = Vec::new();
        if !self.parts.unfinished {
            self.parts.clear();
        }
    }

    fn take(&mut self, deadline: Deadline) -> Result<Vec<u8>> {
        let Self { receiver, socket, waiter, .. } = self;
        // In a forked child, this takes the socket over.
        let socket = &fd(socket);
        let poll = || match receiver.try_recv() {
            Ok(packet) => Ok(Some(packet)),
            Err(TryRecvError::Empty) => Ok(None),
            Err(TryRecvError::IpcError(error)) => received(Err(error)),
        };
        let outcome = waiter.wait(deadline, MESSAGE, |attempt, until| {
            if attempt != Attempt::Sleep {
                return poll();
            }
            if until == Deadline::NEVER {
                // It does not sleep if the program's event loop has set `O_NONBLOCK`.
                if let Some(packet) = received(receiver.recv())? {
                    return Ok(Some(packet));
                }
            }
            let has_input = wait_for(socket, Interest::Recv, until)?;
            if has_input { received(receiver.recv()) } else { Ok(None) }
        });
        match outcome {
            // The kernel checks for a packet and then for end-of-file, so it can miss the last one.
            Err(Error::Disconnected { .. }) => poll()?.ok_or_else(Error::disconnected),
            outcome => outcome,
        }
    }
}

fn received(outcome: Result<Vec<u8>, IpcError>) -> Result<Option<Vec<u8>>> {
    match outcome {
        Ok(packet) => Ok(Some(packet)),
        Err(IpcError::Io(cause)) => unless_early("receive", Err(cause)),
        Err(IpcError::Disconnected) => Err(Error::disconnected()),
        Err(other) => Err(Error::protocol(other)),
    }
}

/// `None` for a call that would block or met a signal.
fn unless_early<T>(action: &str, outcome: io::Result<T>) -> Result<Option<T>> {
    outcome.map(Some).or_else(|cause| match cause.kind() {
        ErrorKind::WouldBlock | ErrorKind::Interrupted => Ok(None),
        _ => Err(Error::io(action, cause)),
    })
}
