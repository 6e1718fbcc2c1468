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

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use ipc_channel::ipc::{IpcBytesReceiver, IpcBytesSender};
use ipc_channel::platform::OsIpcSender;
use ipc_channel::{IpcError, TryRecvError};
use ipc_core::half::RecvHalf;
use ipc_core::{Deadline, Error, Readiness, Result};
use ipc_transport_support::burst::{self, LARGE, SendBuffers, Timer, Trim};
use ipc_transport_support::fragment::Piece;
use ipc_transport_support::packets::{PacketSender, PacketSink};
use ipc_transport_support::rendezvous::Session;
use ipc_transport_support::sys::{Interest, check_now, fd, heap, wait_for};
use ipc_transport_support::wait::{Attempt, Waiter};
use ipc_transport_support::{Duplex, MESSAGE, ROOM, ReadBudget};
use rustix::net::{Shutdown, shutdown};

use crate::sys::Ends;

const FULL: usize = (128 << 10) + 1;
const VOID: usize = FULL + 2;
/// Packets after which a receive looks at the clock even though more keep coming.
const UNTIMED_PACKETS: u32 = 64;

/// The halves of a connection.
pub(crate) fn over(
    ends: Ends,
    session: &Session,
) -> Result<Duplex<ChannelSender, ChannelReceiver>> {
    let most = OsIpcSender::get_max_fragment_size();
    if most < VOID {
        return Err(Error::unsupported(format_args!(
            "a socket holds {most} bytes, and ipc_channel needs {VOID}; \
             raise net.core.wmem_default"
        )));
    }
    let Ends { sender, send_socket, receiver, recv_socket } = ends;
    let sockets = [send_socket, recv_socket].map(Arc::new);
    let weak = sockets.each_ref().map(Arc::downgrade);
    session.controls.on_shutdown(move || {
        for socket in weak.iter().filter_map(|socket| socket.upgrade()) {
            // It fails only if the peer is gone already.
            let _ = shutdown(socket, Shutdown::Both);
        }
    });
    let [send_socket, recv_socket] = sockets;
    let (limit, waiter) = (session.max_message, || Waiter::for_kernel(session.options.get_wait()));
    let sink = ChannelSink { sender, socket: send_socket, waiter: waiter(), unfinished: false };
    let sender = PacketSender::new(sink, limit);
    let receiver = ChannelReceiver {
        receiver,
        socket: recv_socket,
        waiter: waiter(),
        last: Vec::new(),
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
pub(crate) struct ChannelSink {
    sender: IpcBytesSender,
    socket: Arc<OwnedFd>,
    waiter: Waiter,
    /// Whether the last packet promised more.
    unfinished: bool,
}

impl PacketSink for ChannelSink {
    fn capacity(&self) -> usize {
        FULL
    }

    fn put(&mut self, piece: Piece, part: &[u8], deadline: Deadline) -> Result<()> {
        self.waiter.saw_size(piece.total as usize);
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
        let send = || unless_early("send", sender.send(packet));
        if send()?.is_none() {
            waiter.wait(deadline, ROOM, |attempt| {
                if attempt == Attempt::Sleep {
                    wait_for(socket, Interest::Send, deadline)?;
                }
                send()
            })?;
        }
        self.unfinished = packet.len() == FULL;
        Ok(())
    }
}

/// Receives messages.
#[derive(Debug)]
pub(crate) struct ChannelReceiver {
    receiver: IpcBytesReceiver,
    socket: Arc<OwnedFd>,
    waiter: Waiter,
    /// The last message, if it came in one packet.
    last: Vec<u8>,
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
        // Freed first, so that ipc-channel gets the same warm memory again.
        self.end_loan();
        let mut budget = ReadBudget::new(UNTIMED_PACKETS, deadline);
        loop {
            budget.check()?;
            let mut packet = burst::wait(self, deadline, Self::take)?;
            let parts = &mut self.parts;
            if packet.len() >= VOID {
                parts.clear();
                continue;
            }
            parts.unfinished = packet.len() == FULL;
            packet.truncate(FULL);
            let len = parts.bytes.len() + packet.len();
            if len > self.limit {
                return Err(Error::protocol(format_args!(
                    "the peer sent {len} bytes of a message, past the limit of {}",
                    self.limit
                )));
            }
            self.waiter.saw_size(len);
            if len < FULL {
                self.last = packet;
                return Ok(&self.last);
            }
            if len > parts.bytes.capacity() {
                heap::grow(&mut parts.bytes, (2 * len).min(self.limit))?;
            }
            parts.bytes.extend_from_slice(&packet);
            parts.note_use();
            if !parts.unfinished {
                return Ok(&self.parts.bytes);
            }
        }
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        self.end_loan();
        let trim_in = self.trim();
        check_now(Readiness::wait_for(fd(&self.socket), Interest::Recv).recheck_in(trim_in))
    }
}

impl ChannelReceiver {
    fn end_loan(&mut self) {
        self.last = Vec::new();
        if !self.parts.unfinished {
            self.parts.clear();
        }
    }

    fn take(&mut self, deadline: Deadline) -> Result<Vec<u8>> {
        let Self { receiver, socket, waiter, .. } = self;
        let poll = || match receiver.try_recv() {
            Ok(packet) => Ok(Some(packet)),
            Err(TryRecvError::Empty) => Ok(None),
            Err(TryRecvError::IpcError(error)) => received(Err(error)),
        };
        let outcome = waiter.wait(deadline, MESSAGE, |attempt| {
            if attempt != Attempt::Sleep {
                poll()
            } else if deadline == Deadline::NEVER || wait_for(socket, Interest::Recv, deadline)? {
                received(receiver.recv())
            } else {
                Ok(None)
            }
        });
        match outcome {
            // The kernel looks for a packet and then for the end, so it can miss the last one.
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
