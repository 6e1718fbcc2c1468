//! A subscriber's *door*: its listening socket in a topic's folder, to which new publishers
//! connect. It also connects to the publishers that were there first.

use std::time::{Duration, Instant};

use ipc_core::{Error, Interest, Options, Readiness, Result};
use ipc_sys::{self as sys, InputSelector, PathClaim, Socket};

use super::folder::Seat;
use super::invitations::CALL_AGAIN;
use super::name::{Name, Role};
use crate::joining::Joining;
use crate::settings::Delivery;

#[derive(Debug)]
pub(crate) struct Door {
    /// The fields drop in this order: the path is removed while the socket still listens, and the
    /// seat after both.
    _claim: PathClaim,
    socket: Socket,
    seat: Seat,
    /// Publishers whose queue was full, and when to connect to them again.
    unreached: Vec<Name>,
    call_at: Instant,
    /// One descriptor that watches all the sockets. It is made when an event loop first needs it.
    selector: Option<InputSelector>,
}

impl Door {
    /// Listens, and asks the publishers of the folder for their messages.
    pub(super) fn open(
        seat: Seat,
        delivery: Delivery,
        options: &Options,
    ) -> Result<(Self, Vec<Joining>)> {
        let (socket, claim) = PathClaim::listen(&seat.path(), options.get_group())?;
        socket.make_revocable();
        if !rustix::process::geteuid().is_root() {
            // Each publisher in the queue has two descriptors in flight, and the system limits
            // those for any user but root. So a subscriber that is stopped leaves half of them to
            // the others.
            let queue = (sys::handle_limit() / 4).clamp(16, 4096) as i32;
            rustix::net::listen(&socket, queue).map_err(|errno| Error::io("listen", errno))?;
        }
        let mut unreached = seat.look_around()?;
        unreached.retain(|name| name.role == Role::Publisher);
        let call_at = Instant::now();
        let mut door = Self { _claim: claim, socket, seat, unreached, call_at, selector: None };
        let mut joining = Vec::new();
        door.ask(delivery, options, &mut joining).map(|()| (door, joining))
    }

    pub(crate) fn socket(&self) -> &Socket {
        &self.socket
    }

    /// How soon to [`ask`](Self::ask) again, if at all.
    pub(crate) fn retry_in(&self) -> Option<Duration> {
        (!self.unreached.is_empty()).then(|| self.call_at.saturating_duration_since(Instant::now()))
    }

    /// Asks the publishers that it has yet to reach, if that is due, and adds them to `joining`.
    pub(crate) fn ask(
        &mut self,
        delivery: Delivery,
        options: &Options,
        joining: &mut impl Extend<Joining>,
    ) -> Result<()> {
        if self.retry_in() != Some(Duration::ZERO) {
            return Ok(());
        }
        self.call_at = Instant::now() + CALL_AGAIN;
        for index in (0..self.unreached.len()).rev() {
            let socket = sys::dial(&self.seat.folder.path_of(self.unreached[index])).transpose();
            let Some(socket) = socket else { continue };
            match socket.and_then(|it| Joining::ask(it, delivery, self.seat.name().id, options)) {
                Ok(asked) => {
                    self.watch(asked.socket())?;
                    joining.extend([asked]);
                }
                // It has ended, or it has yet to listen and will then connect to us.
                Err(Error::NoListener { .. } | Error::Disconnected { .. }) => {}
                Err(error @ Error::PermissionDenied { .. })
                    if self.seat.folder.is_meant_for_us() =>
                {
                    options.report_refusal(&error);
                }
                Err(error) => return Err(error),
            }
            self.unreached.remove(index);
        }
        Ok(())
    }

    /// Accepts the next publisher that has connected, if there is one.
    pub(crate) fn accept(&self) -> Result<Option<Socket>> {
        let socket = self.socket.accept()?;
        socket.iter().try_for_each(|socket| self.watch(socket)).map(|()| socket)
    }

    fn watch(&self, socket: &Socket) -> Result<()> {
        self.selector.as_ref().map_or(Ok(()), |selector| selector.add(socket))
    }

    /// For an event loop: makes sure that the door and its subscriber's other `sockets` are
    /// watched, and forgets their events so far.
    pub(crate) fn select<'a>(
        &mut self,
        mut sockets: impl Iterator<Item = &'a Socket>,
    ) -> Result<()> {
        let selector = match &mut self.selector {
            Some(selector) => selector,
            none => {
                let selector = InputSelector::watching(&self.socket)?;
                sockets.try_for_each(|socket| selector.add(socket))?;
                none.insert(selector)
            }
        };
        selector.clear()
    }

    /// Adds what [`select`](Self::select) watches to a `wait`.
    pub(crate) fn add_to<'a>(&'a self, wait: Readiness<'a>) -> Readiness<'a> {
        let Some(selector) = &self.selector else { return Readiness::Ready };
        wait.or(sys::borrow(selector), Interest::Recv).recheck_in(self.retry_in())
    }
}
