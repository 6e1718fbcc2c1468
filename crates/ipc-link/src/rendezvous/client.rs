//! The client's side of the handshake: dialling, then greeting. The blocking `connect` and
//! `start_connect` run the same steps.

use std::ffi::OsStr;

use ipc_core::readiness::{Connecting, Handshake};
use ipc_core::{Deadline, Error, Info, Interest, Options, Readiness, Result};
use ipc_sys as sys;

use super::inet::Lookup;
use super::{Detail, Dialer, Greeting, Hello, Session};
use crate::ACCEPT;

/// Connects to a path or to `HOST:PORT`, as `info` says, and shakes hands.
pub fn connect(info: &Info, address: impl AsRef<OsStr>, options: &Options) -> Result<Session> {
    connect_with(info, address.as_ref(), options, || Ok((Detail::default(), Ok)))
}

/// Like [`connect`], for a client that has something to set up. `prepare` runs once a listener is
/// known to be there. It returns the hello's [`detail`](super::Arrival::detail), and the function
/// that makes a connection of the session.
pub fn connect_with<T, J: FnOnce(Session) -> Result<T>>(
    info: &Info,
    address: &OsStr,
    options: &Options,
    prepare: impl FnOnce() -> Result<(Detail, J)>,
) -> Result<T> {
    let mut client = Client::new(info, address, options, Lookup::now, prepare)?;
    loop {
        if let Some(connection) = client.advance()? {
            return Ok(connection);
        }
        sys::sleep_on(client.readiness())?;
    }
}

/// [`connect_with`] for an event loop.
pub fn start_connect<T, J: FnOnce(Session) -> Result<T> + Send + 'static>(
    info: &Info,
    address: &OsStr,
    options: &Options,
    prepare: impl FnOnce() -> Result<(Detail, J)> + Send + 'static,
) -> Result<Connecting<T>> {
    Client::new(info, address, options, Lookup::start, prepare).map(Connecting::new)
}

struct Client<P, J> {
    stage: Stage<P, J>,
    ours: Hello,
    options: Options,
    deadline: Deadline,
}

enum Stage<P, J> {
    Dialing(Dialer, P),
    Greeting(Greeting, J),
    /// The handshake has returned its connection or its error.
    Over,
}

impl<T, J: FnOnce(Session) -> Result<T>, P: FnOnce() -> Result<(Detail, J)>> Client<P, J> {
    fn new(
        info: &Info,
        address: &OsStr,
        options: &Options,
        look_up: fn(&OsStr) -> Result<Lookup>,
        prepare: P,
    ) -> Result<Self> {
        let ours = Hello::new(info, options)?;
        let deadline = Deadline::after(options.get_connect_timeout());
        let dialer = Dialer::new(info, address, options, deadline, look_up)?;
        Ok(Self {
            stage: Stage::Dialing(dialer, prepare),
            ours,
            options: options.clone(),
            deadline,
        })
    }

    fn advance(&mut self) -> Result<Option<T>> {
        sys::above_standard_streams(|| self.step())
    }

    fn step(&mut self) -> Result<Option<T>> {
        let (mut greeting, join) = match std::mem::replace(&mut self.stage, Stage::Over) {
            Stage::Dialing(mut dialer, prepare) => {
                let Some(socket) = dialer.try_finish()? else {
                    self.stage = Stage::Dialing(dialer, prepare);
                    return Ok(None);
                };
                let (detail, join) = prepare()?;
                self.ours.detail = detail;
                (Greeting::send(socket, self.ours)?, join)
            }
            Stage::Greeting(greeting, join) => (greeting, join),
            Stage::Over => return Err(Error::disconnected()),
        };
        if let Some(session) = greeting.answer(&self.options)? {
            return join(session).map(Some);
        }
        if self.deadline.has_passed() {
            return Err(Error::timed_out(ACCEPT));
        }
        self.stage = Stage::Greeting(greeting, join);
        Ok(None)
    }

    fn readiness(&self) -> Readiness<'_> {
        match &self.stage {
            Stage::Dialing(dialer, _) => dialer.readiness(),
            Stage::Greeting(greeting, _) => {
                Readiness::wait_until(self.deadline).or(sys::fd(&*greeting.socket), Interest::Recv)
            }
            Stage::Over => Readiness::Ready,
        }
    }
}

impl<T, J, P> Handshake<T> for Client<P, J>
where
    J: FnOnce(Session) -> Result<T> + Send,
    P: FnOnce() -> Result<(Detail, J)> + Send,
{
    fn try_finish(&mut self) -> Result<Option<T>> {
        self.advance()
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        Ok(self.readiness())
    }
}
