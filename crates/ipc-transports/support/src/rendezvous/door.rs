//! A listening socket and the clients that have not finished their hello. Nothing here blocks.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::io::IoSlice;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ipc_core::{AddressKind, Deadline, Endpoint, Info, Options, Result};

use super::{Arrival, Hello, Role, Session, inet};
use crate::sys::{self, Interest, PathClaim, Socket};

/// The most clients that one call takes from the backlog, so that a flood cannot outlast a deadline.
const ACCEPTS_PER_CALL: usize = 256;
/// How long a client may take over its hello and still be kept when the listener runs short.
const SLOW_HELLO: Duration = Duration::from_secs(1);

/// A client that has connected and has yet to finish its hello.
#[derive(Debug)]
pub(crate) struct Caller {
    #[cfg(all(feature = "tokio", unix))]
    pub(crate) watch: Option<crate::asynchronous::Watch>,
    pub(crate) socket: Arc<Socket>,
    received: Vec<u8>,
    since: Instant,
}

#[derive(Debug)]
pub(crate) struct Door {
    /// Dropped first: the path must go while the socket still answers, or it might be removed
    /// after another listener has taken it over.
    claim: Option<PathClaim>,
    pub(crate) socket: Arc<Socket>,
    pub(crate) callers: VecDeque<Caller>,
    pub(crate) endpoint: Endpoint,
    most_callers: usize,
    ours: Hello,
    options: Options,
}

impl Door {
    pub(crate) fn open(info: &Info, address: &OsStr, options: &Options) -> Result<Self> {
        let ours = Hello::new(info, options)?;
        let (socket, claim, address) = if info.address == AddressKind::HostPort {
            let (socket, bound) = inet::listen(address, options)?;
            (socket, None, bound.to_string().into())
        } else {
            let (socket, claim) = PathClaim::listen(Path::new(address), options.get_group())?;
            (socket, Some(claim), address.to_owned())
        };
        Ok(Self {
            claim,
            socket: Arc::new(socket),
            callers: VecDeque::new(),
            endpoint: Endpoint::new(info.name, address),
            // Silent clients must not use up the descriptors that real ones need.
            most_callers: (sys::handle_limit() / 2).clamp(1, 4096),
            ours,
            options: options.clone(),
        })
    }

    /// The next client whose hello is complete, if there is one now.
    pub(crate) fn next(&mut self) -> Result<Option<Arrival>> {
        for _ in 0..self.callers.len() {
            let caller = self.callers.pop_front();
            if let Some(arrival) = caller.and_then(|caller| self.hear(caller)) {
                return Ok(Some(arrival));
            }
        }
        for _ in 0..ACCEPTS_PER_CALL {
            let Some(socket) = self.socket.accept()? else { break };
            let caller = Caller {
                #[cfg(all(feature = "tokio", unix))]
                watch: None,
                socket: Arc::new(socket),
                received: Vec::new(),
                since: Instant::now(),
            };
            if let Some(arrival) = self.hear(caller) {
                return Ok(Some(arrival));
            }
            if self.callers.len() > self.most_callers {
                self.callers.pop_front();
            }
        }
        Ok(None)
    }

    /// Reads what `caller` has sent. It comes back as an arrival, rejoins the queue, or is dropped.
    fn hear(&mut self, mut caller: Caller) -> Option<Arrival> {
        let mut buffer = [0; Hello::SIZE];
        match caller.socket.recv(&mut buffer[caller.received.len()..], false).ok()? {
            Some(0) => return None,
            Some(read) => caller.received.extend(&buffer[caller.received.len()..][..read]),
            None => {}
        }
        match self.ours.decode_peer(&caller.received) {
            Ok(Some(theirs)) => {
                let path = self.claim.as_ref().map(|claim| claim.path().into()).unwrap_or_default();
                let session = Session::new(caller.socket, Role::Host, &self.options, &theirs);
                return Some(Arrival { session, ours: self.ours, path });
            }
            Ok(None) => self.callers.push_back(caller),
            // Our hello lets the client name both sides in its error.
            Err(_) => drop(caller.socket.send(&[IoSlice::new(&self.ours.encode())], false)),
        }
        None
    }

    /// Drops the clients that are slow to finish their hello, which frees their descriptors.
    pub(crate) fn shed_slow_callers(&mut self) {
        self.callers.retain(|caller| caller.since.elapsed() < SLOW_HELLO || has_input(caller));
    }

    /// Tells a client why its connection could not be set up.
    pub(crate) fn refuse(&self, socket: &Socket, reason: &str) {
        let mut refusal = self.ours;
        refusal.refused = true;
        let _ = socket.send(&[&refusal.encode(), reason.as_bytes()].map(IoSlice::new), false);
    }
}

fn has_input(caller: &Caller) -> bool {
    sys::wait_for(&*caller.socket, Interest::Read, Deadline::NOW).unwrap_or(false)
}
