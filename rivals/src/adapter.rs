//! Gives a messaging system what the benchmark needs of a [`Transport`].
//!
//! The two sides meet on a Unix socket, which afterwards only tells that the peer has left. It is
//! read after a wait of [`NAP`], so it costs a running exchange nothing. An adapter is good for
//! measuring, and does not keep the whole delivery contract.

use std::ffi::OsStr;
use std::marker::PhantomData;
use std::time::{Duration, Instant};

use ipc_core::{Deadline, Endpoint, Error, Info, Listener, Options, Result, Transport, Wait};
use ipc_transports::UnixStream;

/// The longest that a system sleeps in one call.
pub const NAP: Duration = Duration::from_millis(250);
/// How long a system may take to connect.
pub const CONNECTING: Duration = Duration::from_secs(5);
/// The socket buffers to ask for, so that a large message takes few writes.
pub const SOCKET_BUFFER: usize = 4 << 20;
/// How long an adaptive side polls before it sleeps, as the project's own transports do.
const ADAPTIVE_POLLING: Duration = Duration::from_micros(50);

/// One side of a connection in another messaging system.
///
/// Sending and receiving return whether they got through. With `sleeps` they wait in the system's
/// own way, for up to [`NAP`], and otherwise not at all.
pub trait System: Sized {
    const INFO: Info;
    const MAX_MESSAGE: usize;
    /// Whether it has a thread of its own, which a side that polls must let run.
    const HAS_THREAD: bool = false;

    /// Makes a connection that is called `path`, a file that does not exist yet. It calls `invite`,
    /// which returns once the peer has [joined](Self::join). The file is removed afterwards.
    fn host(path: &str, invite: impl FnOnce() -> Result<()>) -> Result<Self>;

    /// Connects, and calls `joined` before it waits for the host.
    fn join(path: &str, joined: impl FnOnce() -> Result<()>) -> Result<Self>;

    fn send(&mut self, message: &[u8], sleeps: bool) -> Result<bool>;

    fn receive(&mut self, sleeps: bool) -> Result<bool>;

    /// The message that was received last.
    fn message(&self) -> &[u8];
}

pub struct Adapter<S> {
    system: S,
    socket: UnixStream,
    wait: Wait,
}

impl<S: System> Adapter<S> {
    /// Repeats `attempt` until it gets through, polling or sleeping as the wait mode says.
    #[inline]
    fn retry(
        &mut self,
        deadline: Deadline,
        waiting_for: &'static str,
        mut attempt: impl FnMut(&mut S, bool) -> Result<bool>,
    ) -> Result<()> {
        let may_sleep = || deadline.remaining().is_none_or(|left| left > NAP);
        let mut sleeps = self.wait == Wait::Block && may_sleep();
        let mut since = None;
        while !attempt(&mut self.system, sleeps)? {
            let waited = since.get_or_insert_with(Instant::now).elapsed();
            if sleeps || waited > NAP {
                self.socket.try_recv()?;
                since = None;
            } else if S::HAS_THREAD {
                std::thread::yield_now();
            }
            if deadline.has_passed() {
                return Err(Error::timed_out(waiting_for));
            }
            sleeps =
                (sleeps || self.wait == Wait::Adaptive && waited > ADAPTIVE_POLLING) && may_sleep();
        }
        Ok(())
    }
}

impl<S: System> Transport for Adapter<S> {
    const INFO: Info = S::INFO;

    type Listener = AdapterListener<S>;

    fn listen(address: impl AsRef<OsStr>, options: &Options) -> Result<Self::Listener> {
        let sockets = UnixStream::listen(&address, options)?;
        let endpoint = Endpoint::new(S::INFO.name, address.as_ref());
        Ok(AdapterListener { sockets, endpoint, wait: options.get_wait(), system: PhantomData })
    }

    fn connect(address: impl AsRef<OsStr>, options: &Options) -> Result<Self> {
        let mut socket = UnixStream::connect(address, options)?;
        let path = String::from_utf8_lossy(socket.recv_timeout(CONNECTING)?).into_owned();
        let system = S::join(&path, || socket.send(b"joined"))?;
        Ok(Self { system, socket, wait: options.get_wait() })
    }

    fn max_message(&self) -> usize {
        S::MAX_MESSAGE
    }

    fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        Error::check_size(message.len(), S::MAX_MESSAGE)?;
        self.retry(deadline, "room to send", |system, sleeps| system.send(message, sleeps))
    }

    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        self.retry(deadline, "a message", S::receive)?;
        Ok(self.system.message())
    }
}

pub struct AdapterListener<S> {
    sockets: <UnixStream as Transport>::Listener,
    endpoint: Endpoint,
    wait: Wait,
    system: PhantomData<S>,
}

impl<S: System> Listener for AdapterListener<S> {
    type Transport = Adapter<S>;

    fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    fn accept_by(&mut self, deadline: Deadline) -> Result<Adapter<S>> {
        let mut socket = self.sockets.accept_by(deadline)?;
        let folder = tempfile::tempdir().map_err(|cause| Error::io("make a folder", cause))?;
        let path = folder.path().join("rival").to_string_lossy().into_owned();
        let system = S::host(&path, || {
            socket.send(path.as_bytes())?;
            socket.recv_timeout(CONNECTING).map(drop)
        })?;
        Ok(Adapter { system, socket, wait: self.wait })
    }
}
