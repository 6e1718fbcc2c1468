//! Bare loops over pipes and sockets.

use std::io;
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixDatagram, UnixStream};

use anyhow::{Result, bail};
use ipc_consumer::shape::Side;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, ioctl_fionbio};
use rustix::net::{self, RecvFlags, SendFlags, sockopt};

use super::design::{Design, Mechanism, PIECE, Style};
use super::pair::{End, Loop, check, take_turns};

const LOOPBACK: &str = "127.0.0.1:0";
const PIPE_SIZE: usize = 1 << 20;
const SOCKET_BUFFER: usize = 2 << 20;
const PAGE: usize = 4096;

/// The two sides' descriptors.
pub fn ends(design: Design) -> Result<[End; 2]> {
    let (one, other) = connected(design)?;
    if design.mechanism != Mechanism::Pipe && design.style != Style::OneWay {
        return Ok([End::both_ways(one)?, End::both_ways(other)?]);
    }
    let (input, output) = connected(design)?;
    Ok([End { input: one, output }, End { input, output: other }])
}

/// Two ends, of which the first reads what the second writes.
fn connected(Design { mechanism, style, size, .. }: Design) -> Result<(OwnedFd, OwnedFd)> {
    fn owned<A: Into<OwnedFd>, B: Into<OwnedFd>>((one, other): (A, B)) -> (OwnedFd, OwnedFd) {
        (one.into(), other.into())
    }
    let (one, other) = match mechanism {
        Mechanism::Pipe => owned(io::pipe()?),
        Mechanism::UnixStream => owned(UnixStream::pair()?),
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
        Mechanism::Iceoryx2 | Mechanism::SharedMemory => bail!("{mechanism:?} has no socket"),
    };
    if style == Style::DefaultBuffers || size < PIECE {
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

pub fn open(design: Design, side: Side, End { input, output }: End) -> Result<Loop> {
    let Design { mechanism, spins, size, style } = design;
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
        side,
        size,
        buffer,
        move |_, pattern| {
            let mut rest = pattern.stamped();
            while !rest.is_empty() {
                let bytes = &rest[..rest.len().min(piece)];
                rest = &rest[moved(match is_pipe {
                    true => rustix::io::write(&output, bytes),
                    false => net::send(&output, bytes, SendFlags::empty()),
                })?..];
            }
            Ok(())
        },
        move |buffer, pattern| {
            let (message, mut filled) = (&mut buffer[start..start + size], 0);
            while filled < size {
                if style == Style::Polled {
                    let watched = &mut [PollFd::new(&input, PollFlags::IN)];
                    while poll(watched, Some(&Timespec::default())) == Ok(0) {}
                }
                let room = &mut message[filled..];
                filled += moved(match is_pipe {
                    true => rustix::io::read(&input, room),
                    false => net::recv(&input, room, RecvFlags::empty()).map(|(read, _)| read),
                })?;
            }
            check(pattern, message)
        },
    ))
}

/// The bytes that a call moved: none if it has to be made again.
#[inline(always)]
fn moved(outcome: Result<usize, Errno>) -> Result<usize> {
    match outcome {
        Ok(0) => bail!("the other side of a bare loop has gone"),
        Err(Errno::AGAIN | Errno::INTR) => Ok(0),
        other => Ok(other?),
    }
}
