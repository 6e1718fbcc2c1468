//! Bare loops over pipes and sockets.

use std::fs::File;
use std::io;
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixDatagram, UnixStream};

use ipc_core::{Error, Result, Wait};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, ioctl_fionbio};
use rustix::net::{self, RecvFlags, SendFlags, sockopt};

use super::design::{Layout, Mechanism, Style};
use super::turns::{check, take_turns};
use crate::rival::control::Loop;
use crate::rival::end::End;
use crate::rival::waiting::Waiting;

/// What [`Style::Pieces`] writes at a time.
const PIECE: usize = 64 << 10;
const LOOPBACK: &str = "127.0.0.1:0";
const PIPE_SIZE: usize = 1 << 20;
const SOCKET_BUFFER: usize = 2 << 20;
const PAGE: usize = 4096;

/// The producer's outgoing and incoming descriptor, and then the consumer's.
pub(crate) fn files(layout: Layout) -> io::Result<[[File; 2]; 2]> {
    let (request_reader, request_writer) = connected(layout)?;
    let (reply_reader, reply_writer) = match (layout.mechanism, layout.style) {
        (Mechanism::Pipe, _) | (_, Style::OneWay) => connected(layout)?,
        _ => (request_writer.try_clone()?, request_reader.try_clone()?),
    };
    Ok([[request_writer, reply_reader], [reply_writer, request_reader]]
        .map(|end| end.map(File::from)))
}

/// Two ends, of which the first reads what the second writes.
fn connected(Layout { mechanism, style, size, .. }: Layout) -> io::Result<(OwnedFd, OwnedFd)> {
    fn owned<A: Into<OwnedFd>, B: Into<OwnedFd>>((one, other): (A, B)) -> (OwnedFd, OwnedFd) {
        (one.into(), other.into())
    }
    let (one, other) = match mechanism {
        Mechanism::Pipe => owned(io::pipe()?),
        Mechanism::UnixStream | Mechanism::Tokio => owned(UnixStream::pair()?),
        Mechanism::UnixDatagram => owned(UnixDatagram::pair()?),
        Mechanism::Tcp => {
            let listener = TcpListener::bind(LOOPBACK)?;
            let (one, other) = (TcpStream::connect(listener.local_addr()?)?, listener.accept()?.0);
            one.set_nodelay(true)?;
            other.set_nodelay(true)?;
            owned((one, other))
        }
        Mechanism::Udp => {
            let (one, other) = (UdpSocket::bind(LOOPBACK)?, UdpSocket::bind(LOOPBACK)?);
            one.connect(other.local_addr()?)?;
            other.connect(one.local_addr()?)?;
            owned((one, other))
        }
        Mechanism::Iceoryx2 | Mechanism::SharedMemory => {
            return Err(io::ErrorKind::Unsupported.into());
        }
    };
    if style == Style::Untuned || size < PIECE {
        return Ok((one, other));
    }
    if mechanism == Mechanism::Pipe {
        rustix::pipe::fcntl_setpipe_size(&other, PIPE_SIZE)?;
    } else {
        for socket in [&one, &other] {
            sockopt::set_socket_send_buffer_size(socket, SOCKET_BUFFER)?;
            sockopt::set_socket_recv_buffer_size(socket, SOCKET_BUFFER)?;
        }
    }
    Ok((one, other))
}

pub(super) fn open(end: End, Layout { mechanism, size, style, .. }: Layout) -> io::Result<Loop> {
    let End { outgoing: output, incoming: input, waiting, .. } = end;
    let spins = waiting.wait == Wait::Spin;
    ioctl_fionbio(&input, spins)?;
    ioctl_fionbio(&output, spins)?;
    let is_pipe = mechanism == Mechanism::Pipe;
    let mut piece = if style == Style::Pieces { PIECE } else { size };
    if mechanism == Mechanism::UnixDatagram {
        // The system may have granted too small a buffer for the message to be one datagram.
        piece = piece.min(sockopt::socket_send_buffer_size(&output)? / 2);
    }
    // The kernel copies from whole pages. Some processors take several times as long over that if
    // the destination lies a few bytes into a page, as a large `Vec` does.
    let buffer = vec![0; size + 2 * PAGE];
    let start = buffer.as_ptr().align_offset(PAGE);

    Ok(take_turns(
        (buffer, waiting),
        move |(_, waiting), series| {
            let mut rest = series.stamped();
            while !rest.is_empty() {
                let bytes = &rest[..rest.len().min(piece)];
                rest = &rest[moved(
                    waiting,
                    match is_pipe {
                        true => rustix::io::write(&output, bytes),
                        false => net::send(&output, bytes, SendFlags::empty()),
                    },
                )?..];
            }
            Ok(())
        },
        move |(buffer, waiting), series| {
            let (message, mut filled) = (&mut buffer[start..start + size], 0);
            while filled < size {
                if style == Style::Polled {
                    let watched = &mut [PollFd::new(&input, PollFlags::IN)];
                    while poll(watched, Some(&Timespec::default())) == Ok(0) {
                        waiting.check_peer()?;
                    }
                }
                let room = &mut message[filled..];
                filled += moved(
                    waiting,
                    match is_pipe {
                        true => rustix::io::read(&input, room),
                        false => net::recv(&input, room, RecvFlags::empty()).map(|(read, _)| read),
                    },
                )?;
            }
            check(series, message)
        },
    ))
}

/// The bytes that a call moved: none if it has to be made again.
#[inline(always)]
fn moved(waiting: &Waiting, outcome: Result<usize, Errno>) -> Result<usize> {
    match outcome {
        Ok(0) | Err(Errno::CONNREFUSED) => Err(Error::disconnected()),
        Err(Errno::AGAIN | Errno::INTR) => waiting.check_peer().map(|()| 0),
        other => other.map_err(|cause| Error::io("move bytes in a bare loop", cause)),
    }
}
