//! A whole transport of your own, checked by the conformance suite. It needs only `ipc-core`, the
//! standard library's TCP sockets and a little of rustix.
//!
//! `cargo run -p ipc-transports --example own_transport`
//!
//! Each side first sends a hello: eight bytes of magic, and its maximum message length. A message
//! is its length, its bytes and a mark, which is 1 to deliver it and 0 if its send was given up.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use ipc_core::half::{RecvHalf, SendHalf};
use ipc_core::{AddressKind, Deadline, Endpoint, Error, Info, Listener, Options};
use ipc_core::{Receiver, Result, Sender, Transport, Wait};
use ipc_transport_conformance::{Subject, Waiver};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

const MAGIC: &[u8] = b"\0example";
const HELLO: usize = MAGIC.len() + 4;
/// The most clients that may be slow with their hello at one time.
const MOST_PENDING: usize = 16;

/// Sleeps until one of `sockets` is ready, or fails if `deadline` has passed.
fn wait(sockets: &mut [PollFd<'_>], deadline: Deadline, what: &'static str) -> Result<()> {
    if deadline.has_passed() {
        return Err(Error::timed_out(what));
    }
    let timeout = deadline.remaining().and_then(|left| left.try_into().ok());
    unless_early(poll(sockets, timeout.as_ref()).map_err(Into::into)).map(drop)
}

/// `None` for a call that would block or met a signal.
fn unless_early<T>(outcome: io::Result<T>) -> Result<Option<T>> {
    outcome.map(Some).or_else(|cause| match cause.kind() {
        ErrorKind::WouldBlock | ErrorKind::Interrupted => Ok(None),
        _ => Err(Error::io("use a socket", cause)),
    })
}

struct Writer {
    socket: Arc<TcpStream>,
    limit: usize,
    /// The frame that is being written, or whose send was given up, and how much of it has gone.
    frame: Vec<u8>,
    written: usize,
}

impl Writer {
    fn flush(&mut self, deadline: Deadline) -> Result<()> {
        while self.written < self.frame.len() {
            match unless_early((&*self.socket).write(&self.frame[self.written..]))? {
                Some(count) => self.written += count,
                None => wait(&mut [PollFd::new(&self.socket, PollFlags::OUT)], deadline, "room")?,
            }
        }
        (self.frame, self.written) = (Vec::new(), 0);
        Ok(())
    }
}

impl SendHalf for Writer {
    fn max_message(&self) -> usize {
        self.limit
    }

    fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        Error::check_size(message.len(), self.limit)?;
        let length = (message.len() as u32).to_le_bytes();
        // A retry of the same message continues where it stopped. Any other message first marks the
        // unfinished frame as abandoned.
        if let Some((mark, frame)) = self.frame.split_last_mut() {
            *mark = u8::from(frame[4..] == *message);
            let resumed = *mark == 1;
            self.flush(deadline)?;
            if resumed {
                return Ok(());
            }
        }
        let size = message.len() + 5;
        self.frame.try_reserve_exact(size).map_err(|_| Error::out_of_memory(size))?;
        [&length, message, &[1]].iter().for_each(|part| self.frame.extend_from_slice(part));
        self.flush(deadline)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // This fails only if the peer has gone.
        let _ = self.socket.shutdown(Shutdown::Write);
    }
}

struct Reader {
    socket: Arc<TcpStream>,
    limit: usize,
    /// What has come of the present frame. A timeout leaves it here.
    frame: Vec<u8>,
    lent: bool,
    /// The kernel reports a reset only once, and then an ordinary end.
    was_reset: bool,
}

impl Reader {
    /// Reads until `frame` has `len` bytes. It grows with what arrives, not with what is announced.
    fn fill(&mut self, len: usize, deadline: Deadline) -> Result<()> {
        let mut bytes = [0; 16 << 10];
        while self.frame.len() < len {
            let room = &mut bytes[..(len - self.frame.len()).min(16 << 10)];
            let outcome = unless_early((&*self.socket).read(room));
            self.was_reset |= matches!(outcome, Err(Error::Disconnected { abrupt: true, .. }));
            match outcome? {
                Some(0) if self.frame.is_empty() && !self.was_reset => {
                    return Err(Error::disconnected());
                }
                Some(0) => return Err(Error::cut_off()),
                Some(count) => {
                    self.frame.try_reserve(count).map_err(|_| Error::out_of_memory(len))?;
                    self.frame.extend_from_slice(&room[..count]);
                }
                None => {
                    wait(&mut [PollFd::new(&self.socket, PollFlags::IN)], deadline, "a message")?
                }
            }
        }
        Ok(())
    }

    fn number_at(&self, at: usize) -> usize {
        u32::from_le_bytes(std::array::from_fn(|index| self.frame[at + index])) as usize
    }

    /// Reads the peer's hello, and lowers the limit to the peer's.
    fn hear(&mut self, deadline: Deadline) -> Result<()> {
        self.fill(HELLO, deadline)?;
        if !self.frame.starts_with(MAGIC) {
            return Err(Error::protocol("this side speaks example and the peer does not"));
        }
        (self.limit, self.lent) = (self.limit.min(self.number_at(MAGIC.len())), true);
        Ok(())
    }

    fn say_hello(&self) -> Result<()> {
        let hello = [MAGIC, &(self.limit as u32).to_le_bytes()].concat();
        (&*self.socket).write_all(&hello).map_err(|cause| Error::io("send the hello", cause))
    }
}

impl RecvHalf for Reader {
    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        loop {
            if std::mem::take(&mut self.lent) {
                self.frame = Vec::new();
            }
            self.fill(4, deadline)?;
            let len = self.number_at(0);
            if len > self.limit {
                return Err(Error::protocol("the peer announced a message past the limit"));
            }
            self.fill(len + 5, deadline)?;
            self.lent = true;
            if self.frame[len + 4] == 1 {
                return Ok(&self.frame[4..len + 4]);
            }
        }
    }
}

fn reader(socket: TcpStream, options: &Options) -> Result<Reader> {
    let ready = socket.set_nonblocking(true).and(socket.set_nodelay(true));
    ready.map_err(|cause| Error::io("set up a socket", cause))?;
    Ok(Reader {
        socket: socket.into(),
        limit: options.get_max_message(),
        frame: Vec::new(),
        lent: false,
        was_reset: false,
    })
}

fn check_wait(options: &Options) -> Result<()> {
    let offered = Example::INFO.waits.contains(&options.get_wait());
    offered
        .then_some(())
        .ok_or_else(|| Error::unsupported("example cannot spin; use block or adaptive"))
}

struct Example(Writer, Reader);

impl From<Reader> for Example {
    fn from(reader: Reader) -> Self {
        let (socket, limit) = (Arc::clone(&reader.socket), reader.limit);
        Self(Writer { socket, limit, frame: Vec::new(), written: 0 }, reader)
    }
}

// The timeouts, the `try_` calls, `send_with`, `spawn` and typed channels come with the trait.
impl Transport for Example {
    const INFO: Info = Info::new("example", "frames over TCP", AddressKind::HostPort)
        .waits(&[Wait::Block, Wait::Adaptive])
        .exceptions(&[(
            3,
            "A side that closes with unread input loses its last messages to a reset.",
        )]);

    type Listener = ExampleListener;

    fn listen(address: impl AsRef<OsStr>, options: &Options) -> Result<ExampleListener> {
        check_wait(options)?;
        let address = address.as_ref().to_string_lossy();
        let failed = |cause| address_error("listen at", &address, cause);
        let socket = TcpListener::bind(&*address).map_err(failed)?;
        // The standard library's backlog is too short when many clients connect at once.
        rustix::net::listen(&socket, 4096).map_err(|errno| failed(errno.into()))?;
        let bound = socket.set_nonblocking(true).and(socket.local_addr()).map_err(failed)?;
        let endpoint = Endpoint::new(Self::INFO.name, bound.to_string());
        Ok(ExampleListener { socket, endpoint, options: options.clone(), pending: VecDeque::new() })
    }

    fn connect(address: impl AsRef<OsStr>, options: &Options) -> Result<Self> {
        check_wait(options)?;
        let address = address.as_ref().to_string_lossy();
        let socket =
            dial(&address).map_err(|cause| address_error("connect to", &address, cause))?;
        let mut reader = reader(socket, options)?;
        reader.say_hello()?;
        reader.hear(Deadline::after(options.get_connect_timeout()))?;
        Ok(reader.into())
    }

    fn max_message(&self) -> usize {
        self.0.limit
    }

    fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        self.0.send_by(message, deadline)
    }

    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        self.1.recv_by(deadline)
    }

    fn split(self) -> Result<(Sender, Receiver)> {
        Ok((Sender::new(self.0), Receiver::new(self.1)))
    }
}

fn dial(address: &str) -> io::Result<TcpStream> {
    let refused = Err(Errno::CONNREFUSED.into());
    match TcpStream::connect(address) {
        // The kernel may pick the destination port as the source port, which connects the socket to
        // itself.
        Ok(socket) if socket.local_addr()? == socket.peer_addr()? => {
            // Closing with a reset frees the port at once.
            rustix::net::sockopt::set_socket_linger(&socket, Some(Duration::ZERO))?;
            refused
        }
        // How a host without IPv6 answers for `::1`.
        Err(cause) if cause.kind() == ErrorKind::AddrNotAvailable => refused,
        outcome => outcome,
    }
}

fn address_error(action: &str, address: &str, cause: io::Error) -> Error {
    let elsewhere = "it is another host's, or this one has no IPv6; use one such as 127.0.0.1";
    match cause.raw_os_error() {
        _ if cause.kind() == ErrorKind::AddrNotAvailable => {
            Error::invalid_address(address, elsewhere)
        }
        Some(_) => Error::at_address(action, address, cause),
        None => Error::invalid_address(address, format_args!("{cause}; write it as HOST:PORT")),
    }
}

struct ExampleListener {
    socket: TcpListener,
    endpoint: Endpoint,
    options: Options,
    /// The clients whose hello has yet to come. `accept` never blocks on any one of them.
    pending: VecDeque<Reader>,
}

impl Listener for ExampleListener {
    type Transport = Example;

    fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    fn accept_by(&mut self, deadline: Deadline) -> Result<Example> {
        loop {
            let newcomer = unless_early(self.socket.accept())?;
            let backlog = newcomer.is_some();
            self.pending
                .extend(newcomer.and_then(|(socket, _)| reader(socket, &self.options).ok()));
            for _ in 0..self.pending.len() {
                let Some(mut client) = self.pending.pop_front() else { break };
                match client.hear(Deadline::NOW).and_then(|()| client.say_hello()) {
                    Ok(()) => return Ok(client.into()),
                    Err(Error::TimedOut { .. }) => self.pending.push_back(client),
                    // Drop a client whose handshake fails, and keep accepting.
                    Err(_) => {}
                }
            }
            self.pending.drain(..self.pending.len().saturating_sub(MOST_PENDING));
            if !backlog || deadline.has_passed() {
                let clients =
                    self.pending.iter().map(|client| PollFd::new(&client.socket, PollFlags::IN));
                let mut sockets =
                    Vec::from_iter(clients.chain([PollFd::new(&self.socket, PollFlags::IN)]));
                wait(&mut sockets, deadline, "a client")?;
            }
        }
    }
}

fn main() -> ExitCode {
    let waiver = Waiver::new(
        3,
        "to a reset",
        &[
            "sending_to_a_closed_peer_spares_a_full_channel",
            "all_arrives_from_a_peer_that_left_messages_unread",
            "all_arrives_at_a_late_reader_that_answers",
        ],
    );
    ipc_transport_conformance::run([Subject::of::<Example>().waive(&[waiver])])
}
