//! A TCP socket that never blocks and leaks into no child.

#![allow(unsafe_code)]

use std::io::{self, ErrorKind, IoSlice, Read};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::os::windows::io::{AsSocket, BorrowedSocket, OwnedSocket};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use ipc_core::{Deadline, Error, Result};
use rustix::net::{self, RecvFlags};
use windows_sys::Win32::Networking::WinSock::WSAESHUTDOWN;

use super::handle::wrong_kind;
use super::handle_transfer::{self, Recipient};
use super::pass::{PASS_SIZE, Secret, admit};
use super::{BorrowedHandle, Handle};
use crate::{Interest, wait_for};

/// The most handles that one handshake passes.
const MOST_HANDLES: usize = 8;

/// A socket. Its calls return `None` where they would block.
#[derive(Debug)]
pub struct Socket {
    socket: socket2::Socket,
    origin: Origin,
}

/// Whether and how a socket came from a path address. Only those that did can pass handles.
#[derive(Debug)]
pub(super) enum Origin {
    Plain,
    Listener(Secret),
    /// `process` is set once the client has shown the secret.
    Accepted {
        secret: Secret,
        process: OnceLock<u32>,
    },
    /// `records_due` is set until the listener's hello starts.
    Dialled {
        records_due: AtomicBool,
    },
}

impl Socket {
    /// Takes over a socket from the standard library or from the peer.
    pub fn adopt(socket: impl Into<Handle>) -> Result<Self> {
        let Handle::Socket(socket) = socket.into() else { return Err(wrong_kind()) };
        Self::new(socket, Origin::Plain).map_err(|cause| Error::io("set up a socket", cause))
    }

    pub(super) fn new(socket: OwnedSocket, origin: Origin) -> io::Result<Self> {
        let socket = socket2::Socket::from(socket);
        socket.set_nonblocking(true)?;
        Ok(Self { socket, origin })
    }

    /// Two stream sockets that are connected over loopback.
    pub fn pair() -> Result<(Self, Self)> {
        let (one, other) = loopback_pair().map_err(|cause| Error::io("create sockets", cause))?;
        Ok((Self::adopt(one)?, Self::adopt(other)?))
    }

    /// The next client, if one is waiting.
    pub fn accept(&self) -> Result<Option<Self>> {
        let accepted = loop {
            match self.socket.accept().and_then(|(socket, _)| self.receive_client(socket)) {
                // The client left while it was queued.
                Err(cause)
                    if matches!(
                        cause.kind(),
                        ErrorKind::ConnectionReset | ErrorKind::ConnectionAborted
                    ) => {}
                outcome => break outcome,
            }
        };
        unless_busy("accept a client", accepted)
    }

    fn receive_client(&self, socket: socket2::Socket) -> io::Result<Self> {
        let Origin::Listener(secret) = self.origin else {
            return Self::new(socket.into(), Origin::Plain);
        };
        socket.set_tcp_nodelay(true)?;
        Self::new(socket.into(), Origin::Accepted { secret, process: OnceLock::new() })
    }

    /// Asks for buffers of `bytes` each way.
    pub fn request_buffers(&self, bytes: usize) {
        request_buffers(&self.socket, bytes);
    }

    /// Turns Nagle's algorithm off or on.
    pub fn set_no_delay(&self, no_delay: bool) -> Result<()> {
        self.socket.set_tcp_nodelay(no_delay).map_err(|cause| Error::io("set TCP_NODELAY", cause))
    }

    /// Tells the peer that nothing more will be sent.
    pub fn end_sending(&self) {
        // It fails only if the peer is gone already.
        let _ = self.socket.shutdown(Shutdown::Write);
    }

    /// Ends a call that waits to read, once it polls again, and tells the peer.
    pub fn end_receiving(&self) {
        self.shut_down();
    }

    /// Ends both directions.
    pub fn shut_down(&self) {
        // It fails only if the peer is gone already.
        let _ = self.socket.shutdown(Shutdown::Both);
    }

    /// Reads once. A stream's end is a count of 0, and so is a client without the secret.
    #[inline]
    pub fn recv(&self, buffer: &mut [u8], block: bool) -> Result<Option<usize>> {
        self.recv_by(buffer, if block { Deadline::NEVER } else { Deadline::NOW })
    }

    /// Writes once.
    #[inline]
    pub fn send(&self, parts: &[IoSlice<'_>], block: bool) -> Result<Option<usize>> {
        self.send_by(parts, if block { Deadline::NEVER } else { Deadline::NOW })
    }

    /// Reads once, sleeping at most until `deadline`.
    #[inline]
    pub fn recv_by(&self, buffer: &mut [u8], deadline: Deadline) -> Result<Option<usize>> {
        self.sleep(Interest::Recv, deadline)?;
        match &self.origin {
            Origin::Accepted { secret, process } if process.get().is_none() => {
                // It is sent in one call over loopback, and so arrives whole.
                let mut pass = [0; PASS_SIZE];
                let Some(read) = self.read(&mut pass)? else { return Ok(None) };
                let Some(id) = admit(&pass[..read], secret) else { return Ok(Some(0)) };
                process.get_or_init(|| id);
            }
            _ => {}
        }
        self.read(buffer)
    }

    /// Writes once, sleeping at most until `deadline`.
    #[inline]
    pub fn send_by(&self, parts: &[IoSlice<'_>], deadline: Deadline) -> Result<Option<usize>> {
        self.sleep(Interest::Send, deadline)?;
        unless_busy("send", self.socket.send_vectored(parts))
    }

    #[inline]
    fn sleep(&self, interest: Interest, deadline: Deadline) -> Result<bool> {
        Ok(deadline != Deadline::NOW && wait_for(self, interest, deadline)?)
    }

    #[inline]
    fn read(&self, buffer: &mut [u8]) -> Result<Option<usize>> {
        unless_busy("receive", (&self.socket).read(buffer))
    }

    fn peek(&self, buffer: &mut [u8]) -> Result<Option<usize>> {
        let outcome = net::recv(self, buffer, RecvFlags::PEEK);
        crate::retry("receive", outcome.map(|(read, _)| read))
    }

    /// Sends the first few bytes of a connection, which always fit, together with `handles`.
    pub fn send_handles(&self, bytes: &[u8], handles: &[BorrowedHandle<'_>]) -> Result<()> {
        let all = [&self.pack(handles)?, bytes].concat();
        if self.send(&[IoSlice::new(&all)], false)? != Some(all.len()) {
            return Err(Error::io("send the handshake", ErrorKind::WriteZero));
        }
        Ok(())
    }

    fn pack(&self, handles: &[BorrowedHandle<'_>]) -> Result<Vec<u8>> {
        let mut records = Vec::new();
        if handles.is_empty() {
            return Ok(records);
        }
        let client = match &self.origin {
            Origin::Accepted { process, .. } => process.get(),
            _ => None,
        };
        let client = client.ok_or_else(|| Error::unsupported("only a path can pass handles"))?;
        let recipient = Recipient::open(*client);
        // A client that has gone would never close its copies, and its id may be another's by now.
        if self.peek(&mut [0])?.is_some() {
            return Err(Error::disconnected());
        }
        // The socket of a client that is dying can outlast its process. Then its id is invalid, or
        // the process denies the handles that we have just been given the right to pass.
        let recipient = recipient.map_err(|cause| match cause.kind() {
            ErrorKind::InvalidInput => Error::disconnected(),
            _ => Error::io("pass handles (run the client as the listener's user)", cause),
        })?;
        for &handle in handles {
            recipient.pack(handle, &mut records).map_err(|cause| match cause.kind() {
                ErrorKind::InvalidInput | ErrorKind::PermissionDenied => Error::disconnected(),
                _ => Error::io("pass handles", cause),
            })?;
        }
        Ok(records)
    }

    /// Reads without blocking, and adds any handles that came with the bytes to `handles`.
    pub fn recv_handles(
        &self,
        buffer: &mut [u8],
        handles: &mut Vec<Handle>,
    ) -> Result<Option<usize>> {
        let Origin::Dialled { records_due } = &self.origin else { return self.read(buffer) };
        while records_due.load(Ordering::Relaxed) {
            let mut bytes = [0; handle_transfer::LONGEST];
            let Some(seen) = self.peek(&mut bytes)? else { return Ok(None) };
            let Some(length) = bytes[..seen].first().copied().and_then(handle_transfer::length)
            else {
                records_due.store(false, Ordering::Relaxed);
                break;
            };
            if handles.len() == MOST_HANDLES {
                return Err(Error::protocol("the listener sent too many handles"));
            }
            if seen < length || self.read(&mut bytes[..length])? != Some(length) {
                return Ok(None);
            }
            // SAFETY: a listener at a path is trusted to have packed it, as the exceptions of these
            // transports say, and it has now left the stream.
            let handle = unsafe { handle_transfer::unpack(&bytes[..length]) };
            handles.push(handle.map_err(|cause| Error::io("receive the handshake", cause))?);
        }
        self.read(buffer)
    }
}

impl<'a> From<&'a Socket> for BorrowedHandle<'a> {
    fn from(socket: &'a Socket) -> Self {
        Self::Socket(socket.as_socket())
    }
}

impl AsSocket for Socket {
    #[inline]
    fn as_socket(&self) -> BorrowedSocket<'_> {
        self.socket.as_socket()
    }
}

pub(super) fn request_buffers(socket: &socket2::Socket, bytes: usize) {
    // A refusal leaves the size as it was, which only costs speed.
    let _ = socket.set_send_buffer_size(bytes.min(1 << 30));
    let _ = socket.set_recv_buffer_size(bytes.min(1 << 30));
}

fn loopback_pair() -> io::Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let one = TcpStream::connect(listener.local_addr()?)?;
    loop {
        // Anybody may connect to the port, and ours is already queued.
        let (other, from) = listener.accept()?;
        if from == one.local_addr()? {
            one.set_nodelay(true)?;
            other.set_nodelay(true)?;
            return Ok((one, other));
        }
    }
}

#[inline]
fn unless_busy<T>(action: &'static str, outcome: io::Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(cause) if cause.kind() == ErrorKind::WouldBlock => Ok(None),
        // Where Unix has a broken pipe.
        Err(cause) if cause.raw_os_error() == Some(WSAESHUTDOWN) => Err(Error::disconnected()),
        outcome => outcome.map(Some).map_err(|cause| Error::io(action, cause)),
    }
}
