//! A listening socket and the clients that have not finished their hello. Nothing here blocks.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::io::IoSlice;
#[cfg(unix)]
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use ipc_core::{AddressKind, Endpoint, Error, Info, Options, Result, ShutdownHandle};
#[cfg(unix)]
use ipc_core::{Deadline, Interest, Readiness};
use ipc_sys::fork::Owner;
use ipc_sys::{self as sys, AbstractName, PathClaim, Socket};

use super::{Arrival, Hello, Role, Session, inet, make_room};
use crate::WRITES_BESIDE_PATH;
use crate::shutdown::StopSignal;

/// The most clients that one call takes from the backlog, so that a flood cannot outlast a
/// deadline.
const ACCEPTS_PER_CALL: usize = 128;

/// Where a listener listens.
#[derive(Debug)]
pub enum Place<'a> {
    /// At a path, an abstract name or `HOST:PORT`.
    Address(&'a OsStr),
    /// On a socket that listens already.
    #[cfg(unix)]
    Socket(OwnedFd),
}

impl<'a, A: AsRef<OsStr> + ?Sized> From<&'a A> for Place<'a> {
    fn from(address: &'a A) -> Self {
        Self::Address(address.as_ref())
    }
}

/// A client that has connected and has yet to finish its hello.
#[derive(Debug)]
struct PendingClient {
    /// Whether the client's socket is in the listener's selector.
    #[cfg(unix)]
    watched: bool,
    socket: Arc<Socket>,
    received: Vec<u8>,
    since: Instant,
    /// Why it could not be served, if its hello is complete.
    put_back_for: Option<String>,
}

impl PendingClient {
    fn new(socket: Arc<Socket>) -> Self {
        Self {
            #[cfg(unix)]
            watched: false,
            socket,
            received: Vec::new(),
            since: Instant::now(),
            put_back_for: None,
        }
    }
}

#[derive(Debug)]
pub(crate) struct ListeningSocket {
    claim: Option<PathClaim>,
    socket: Socket,
    /// In a forked child, the claim moves here to be dropped after the socket.
    #[cfg(unix)]
    inherited: Option<sys::InheritedPath>,
    /// The absolute path, if the socket has one.
    path: PathBuf,
    name: Option<AbstractName>,
    stop: StopSignal,
    pending: VecDeque<PendingClient>,
    /// The process that has been reading from the pending clients.
    user: Owner,
    /// One descriptor for the socket and the pending clients, made by the first `arm`.
    #[cfg(unix)]
    selector: Option<sys::InputSelector>,
    pub(crate) endpoint: Endpoint,
    ours: Hello,
    options: Options,
}

impl ListeningSocket {
    pub(crate) fn open(info: &Info, place: Place<'_>, options: &Options) -> Result<Self> {
        let ours = Hello::new(info, options)?;
        let (socket, claim, address) = match place {
            Place::Address(address) if info.address == AddressKind::HostPort => {
                let (socket, bound) = inet::listen(address, options)?;
                (socket, None, bound.to_string().into())
            }
            Place::Address(address) => match AbstractName::of(address, options) {
                Some(name) => (name.listen()?, None, address.to_owned()),
                None => {
                    let (socket, claim) =
                        PathClaim::listen(Path::new(address), options.get_group())?;
                    (socket, Some(claim), address.to_owned())
                }
            },
            #[cfg(unix)]
            Place::Socket(socket) => {
                let (socket, address) = sys::adopt_listener(socket, info)?;
                let is_tcp = info.address == AddressKind::HostPort;
                if let Some(bytes) = inet::tcp_buffer(options).filter(|_| is_tcp) {
                    socket.request_buffers(bytes);
                }
                (socket, None, address)
            }
        };
        socket.make_revocable();
        let name = AbstractName::of(&address, options);
        if name.is_some() && info.exceptions.contains(&WRITES_BESIDE_PATH) {
            return Err(Error::unsupported(format_args!(
                "{} makes files beside its path, and an abstract name has none; \
                 use a path, or shm_ring or unix_stream",
                info.name
            )));
        }
        Ok(Self {
            path: claim.as_ref().map_or(Path::new(&address), PathClaim::path).to_owned(),
            claim,
            socket,
            #[cfg(unix)]
            inherited: None,
            name,
            stop: StopSignal::default(),
            pending: VecDeque::new(),
            user: Owner::new(),
            #[cfg(unix)]
            selector: None,
            endpoint: Endpoint::new(info.name, address),
            ours,
            options: options.clone(),
        })
    }

    /// The sockets on which input may bring the next client.
    pub(crate) fn sockets(&self) -> impl Iterator<Item = &Socket> {
        self.pending
            .iter()
            .map(|client| &*client.socket)
            .chain([&self.socket])
            .chain(self.stop.socket())
    }

    pub(crate) fn shutdown_handle(&self) -> Result<ShutdownHandle> {
        #[cfg(unix)]
        let is_new = self.stop.socket().is_none();
        let handle = self.stop.handle()?;
        #[cfg(unix)]
        if let (true, Some(selector), Some(socket)) = (is_new, &self.selector, self.stop.socket()) {
            selector.add(socket)?;
        }
        Ok(handle)
    }

    /// Says whether [`next`](Self::next) has input to read, and what to sleep on if not.
    #[cfg(unix)]
    pub(crate) fn arm(&mut self) -> Result<Readiness<'_>> {
        if self.pending.iter().any(|client| client.put_back_for.is_some()) {
            return Ok(Readiness::Ready);
        }
        self.disown_inherited();
        let selector = match self.selector.take() {
            Some(selector) => selector,
            None => {
                let selector = sys::InputSelector::watching(&self.socket)?;
                self.stop.socket().map_or(Ok(()), |socket| selector.add(socket))?;
                selector
            }
        };
        let selector = self.selector.insert(selector);
        for client in self.pending.iter_mut().filter(|client| !client.watched) {
            selector.add(&client.socket)?;
            client.watched = true;
        }
        selector.clear()?;
        Ok(match &self.selector {
            Some(selector) if !sys::wait_for_any(self.sockets(), Deadline::NOW)? => {
                Readiness::wait_for(sys::fd(selector), Interest::Recv)
            }
            _ => Readiness::Ready,
        })
    }

    /// The next client whose hello is complete, if there is one now.
    pub(crate) fn next(&mut self) -> Result<Option<Arrival>> {
        self.stop.check()?;
        self.disown_inherited();
        let arrival = self.find_arrival()?;
        self.make_room();
        Ok(arrival)
    }

    fn find_arrival(&mut self) -> Result<Option<Arrival>> {
        if let Some(arrival) = self.hear_all() {
            return Ok(Some(arrival));
        }
        for _ in 0..ACCEPTS_PER_CALL {
            let socket = match self.socket.accept() {
                Ok(Some(socket)) => socket,
                Ok(None) => break,
                Err(_) if self.make_room() => continue,
                Err(error) => return Err(error),
            };
            if let Some(arrival) = self.hear(PendingClient::new(Arc::new(socket))) {
                return Ok(Some(arrival));
            }
        }
        Ok(None)
    }

    /// In a forked child, drops the clients whose hello the parent has begun to read.
    fn disown_inherited(&mut self) {
        if !self.user.is_here() {
            self.user.claim();
            self.pending.clear();
        }
    }

    /// Reads from the pending clients in turn, until one has finished its hello.
    fn hear_all(&mut self) -> Option<Arrival> {
        (0..self.pending.len()).find_map(|_| self.pending.pop_front().and_then(|it| self.hear(it)))
    }

    /// Drops silent clients if descriptors are short, and says whether it did.
    fn make_room(&mut self) -> bool {
        let has_input = |client: &PendingClient| {
            client.put_back_for.is_some() || sys::has_input(&client.socket)
        };
        make_room(&mut self.pending, &self.options, |client| client.since, has_input)
    }

    /// Reads what `client` has sent. The client is returned as an arrival, rejoins the queue, or is
    /// dropped.
    fn hear(&mut self, mut client: PendingClient) -> Option<Arrival> {
        let mut buffer = [0; Hello::SIZE];
        // After a whole hello, only the end can come.
        let room = &mut buffer[..(Hello::SIZE - client.received.len()).max(1)];
        // A failure concerns this client alone, which sees its connection end.
        match client.socket.recv(room, false).ok()? {
            Some(read) if read == 0 || client.received.len() == Hello::SIZE => return None,
            Some(read) => client.received.extend(&room[..read]),
            None => {}
        }
        match self.ours.decode_peer(&client.received) {
            Ok(Some(theirs)) => {
                #[cfg(unix)]
                if let Some(selector) = self.selector.as_ref().filter(|_| client.watched) {
                    selector.remove(&client.socket);
                }
                let socket = Arc::clone(&client.socket);
                match self.admit(client.socket, &theirs) {
                    Ok(arrival) => return Some(arrival),
                    Err(why) => {
                        self.options.report_refusal(&why);
                        self.refuse(&socket, &why.to_string());
                    }
                }
            }
            Ok(None) => self.pending.push_back(client),
            Err(why) => {
                self.options.report_refusal(&why);
                // Our hello lets the client name both sides in its error. If this send fails, the
                // client still gets an error.
                let _ = client.socket.send(&[IoSlice::new(&self.ours.encode())], false);
            }
        }
        None
    }

    /// Fails if the client's user may not connect.
    fn admit(&self, socket: Arc<Socket>, theirs: &Hello) -> Result<Arrival> {
        self.name.as_ref().map_or(Ok(()), |name| name.check("client", &socket))?;
        let session = Session::new(socket, Role::Host, &self.options, theirs, VecDeque::new())?;
        let (ours, path) = (self.ours, self.path.clone());
        Ok(Arrival { session, ours, theirs: *theirs, path, answered: Arc::default() })
    }

    /// Puts a client that has had no answer back at the front of the queue. If the listener is
    /// dropped first, the client is told `why` it had to wait.
    pub(crate) fn put_back(&mut self, socket: Arc<Socket>, theirs: &Hello, why: String) {
        let client =
            PendingClient { received: theirs.encode().into(), ..PendingClient::new(socket) };
        self.pending.push_front(PendingClient { put_back_for: Some(why), ..client });
    }

    pub(crate) fn report_refusal(&self, why: &Error) {
        self.options.report_refusal(why);
    }

    /// Tells a client why its connection could not be set up.
    pub(crate) fn refuse(&self, socket: &Socket, reason: &str) {
        let mut refusal = self.ours;
        refusal.refused = true;
        // If this fails, the client sees its connection end. Our own caller has the reason.
        let _ = socket.send(&[&refusal.encode(), reason.as_bytes()].map(IoSlice::new), false);
    }
}

impl Drop for ListeningSocket {
    fn drop(&mut self) {
        for client in self.pending.iter().filter(|client| client.socket.is_owned()) {
            client.put_back_for.iter().for_each(|why| self.refuse(&client.socket, why));
        }
        // The path must go while the socket still answers, or it might be removed after another
        // listener has taken it over.
        let _claim = self.claim.take();
        #[cfg(unix)]
        {
            self.inherited = _claim.and_then(PathClaim::into_inherited);
        }
    }
}
