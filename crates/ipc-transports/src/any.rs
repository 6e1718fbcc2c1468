//! One type for a transport that was chosen at run time.

use std::ffi::OsStr;
use std::fmt;
#[cfg(unix)]
use std::os::fd::OwnedFd;
use std::process::Command;

use ipc_core::half::{End, RecvHalf, SendHalf};
use ipc_core::readiness::{Connecting, Hint};
use ipc_core::{AddressKind, Child, Deadline, DynEnd, Endpoint, Error, Info, Interest, Listener};
use ipc_core::{
    Credentials, Options, Readiness, Receiver, Result, Sender, ShutdownHandle, Transport,
};

use crate::opener::{DynListener, Opener};
use crate::registry;

/// A connection over any transport. As a [`Transport`], its address is `NAME:ADDRESS`.
///
/// It can also hold a half, a publisher or a subscriber. Those work in one direction only, and
/// calls in the other fail with [`Error::Unsupported`].
pub struct AnyTransport(pub(crate) Box<dyn DynEnd>);

/// A listener for any transport.
pub struct AnyListener(pub(crate) Box<dyn DynListener>);

impl AnyTransport {
    /// The transport behind this connection.
    pub fn info(&self) -> Info {
        self.0.end_info()
    }

    /// Hides the type of `end`, which may be of a transport of your own. This is how connections,
    /// halves, publishers and subscribers get into one wait set.
    pub fn new(end: impl End) -> Self {
        Self(end.erase())
    }
}

impl Transport for AnyTransport {
    const INFO: Info = Info::new("any", "chosen at run time", AddressKind::Endpoint);

    type Listener = AnyListener;

    fn listen(address: impl AsRef<OsStr>, options: &Options) -> Result<AnyListener> {
        let (opener, endpoint) = look_up(address.as_ref())?;
        (opener.listen)(endpoint.address(), options).map(AnyListener)
    }

    #[cfg(unix)]
    fn listen_on(_: OwnedFd, _: &Options) -> Result<AnyListener> {
        Err(Error::unsupported("no transport was named; call `ipc_transports::listen_on`"))
    }

    fn connect(address: impl AsRef<OsStr>, options: &Options) -> Result<Self> {
        let (opener, endpoint) = look_up(address.as_ref())?;
        (opener.connect)(endpoint.address(), options).map(Self)
    }

    fn start_connect(address: impl AsRef<OsStr>, options: &Options) -> Result<Connecting<Self>> {
        let (opener, endpoint) = look_up(address.as_ref())?;
        Ok((opener.start_connect)(endpoint.address(), options)?.map(Self))
    }

    fn info(&self) -> Info {
        self.0.end_info()
    }

    fn max_message(&self) -> usize {
        self.0.limit()
    }

    fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        self.send_half().send_by(message, deadline)
    }

    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        self.recv_half().recv_by(deadline)
    }

    #[inline]
    fn send_half(&mut self) -> &mut (impl SendHalf + ?Sized) {
        self.0.dyn_send_half()
    }

    #[inline]
    fn recv_half(&mut self) -> &mut (impl RecvHalf + ?Sized) {
        self.0.dyn_recv_half()
    }

    fn peer_credentials(&self) -> Result<Credentials> {
        self.0.credentials()
    }

    fn shutdown_handle(&self) -> Result<ShutdownHandle> {
        self.0.stopper()
    }

    fn arm(&mut self, interest: Interest) -> Result<Readiness<'_>> {
        self.0.arm(interest)
    }

    #[inline]
    fn ready_hint(&mut self, interest: Interest) -> Hint {
        self.0.ready_hint(interest)
    }

    fn close(self) -> Result<()> {
        self.0.close_boxed()
    }

    fn split(self) -> Result<(Sender, Receiver)> {
        self.0.split_boxed()
    }

    fn spawn(_: &mut Command, _: &Options) -> Result<(Child, Self)> {
        Err(Error::unsupported("no transport was named; call `ipc_transports::spawn`"))
    }

    fn connect_parent(options: &Options) -> Result<Self> {
        let invitation = ipc_core::Invitation::received()?;
        (registry::find(invitation.endpoint.transport())?.opener()?.connect_parent)(options)
            .map(Self)
    }
}

fn look_up(endpoint: &OsStr) -> Result<(&'static Opener, Endpoint)> {
    let text = endpoint.to_str().ok_or_else(|| {
        Error::invalid_address(format_args!("{endpoint:?}"), "an endpoint must be valid UTF-8")
    })?;
    let endpoint: Endpoint = text.parse()?;
    Ok((registry::find(endpoint.transport())?.opener()?, endpoint))
}

impl AnyListener {
    /// Hides the type of `listener`, and of the connections that it accepts.
    pub fn new(listener: impl Listener<Transport: Send + 'static> + Send + 'static) -> Self {
        Self(Box::new(listener))
    }
}

impl Listener for AnyListener {
    type Transport = AnyTransport;

    fn endpoint(&self) -> &Endpoint {
        self.0.location()
    }

    fn accept_by(&mut self, deadline: Deadline) -> Result<AnyTransport> {
        self.0.next(deadline).map(AnyTransport)
    }

    fn shutdown_handle(&self) -> Result<ShutdownHandle> {
        self.0.stopper()
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        self.0.readiness()
    }
}

impl fmt::Debug for AnyTransport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AnyTransport").field(&self.info().name).finish()
    }
}

impl fmt::Debug for AnyListener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AnyListener").field(self.endpoint()).finish()
    }
}
