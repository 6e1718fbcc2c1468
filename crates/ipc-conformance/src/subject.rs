//! A transport under test, with its type erased so that the cases are compiled once.

use std::ffi::OsStr;
use std::fmt;
use std::marker::PhantomData;
#[cfg(unix)]
use std::os::fd::OwnedFd;
use std::process::Command;

use ipc_core::{AsyncTransport, Child, Info, Options, Result, Transport};

use crate::blocking::Blocking;
use crate::link::{Door, Link};

/// The ways to open a connection, for a transport that is not opened through its own type.
/// Each stands for the function of that name in [`Transport`].
pub trait Openers: Send + Sync + 'static {
    /// The connections that it opens.
    type Transport: Transport + 'static;

    /// See [`Transport::listen`].
    fn listen(
        &self,
        address: &OsStr,
        options: &Options,
    ) -> Result<<Self::Transport as Transport>::Listener>;
    /// See [`Transport::listen_on`].
    #[cfg(unix)]
    fn listen_on(
        &self,
        socket: OwnedFd,
        options: &Options,
    ) -> Result<<Self::Transport as Transport>::Listener> {
        Self::Transport::listen_on(socket, options)
    }
    /// See [`Transport::connect`].
    fn connect(&self, address: &OsStr, options: &Options) -> Result<Self::Transport>;
    /// See [`Transport::spawn`].
    fn spawn(&self, command: &mut Command, options: &Options) -> Result<(Child, Self::Transport)>;
}

struct ByType<T>(PhantomData<fn() -> T>);

impl<T: Transport + 'static> Openers for ByType<T> {
    type Transport = T;

    fn listen(&self, address: &OsStr, options: &Options) -> Result<T::Listener> {
        T::listen(address, options)
    }

    fn connect(&self, address: &OsStr, options: &Options) -> Result<T> {
        T::connect(address, options)
    }

    fn spawn(&self, command: &mut Command, options: &Options) -> Result<(Child, T)> {
        T::spawn(command, options)
    }
}

/// [`Openers`] with the connection's type erased.
pub(crate) trait Open: Send + Sync {
    fn listen(&self, address: &str, options: &Options) -> Result<Door>;
    #[cfg(unix)]
    fn listen_on(&self, socket: OwnedFd, options: &Options) -> Result<Door>;
    fn connect(&self, address: &str, options: &Options) -> Result<Link>;
    fn spawn(&self, command: &mut Command, options: &Options) -> Result<(Child, Link)>;
    fn connect_parent(&self, options: &Options) -> Result<Link>;
}

impl<O: Openers> Open for O {
    fn listen(&self, address: &str, options: &Options) -> Result<Door> {
        Openers::listen(self, address.as_ref(), options).map(Door::new)
    }

    #[cfg(unix)]
    fn listen_on(&self, socket: OwnedFd, options: &Options) -> Result<Door> {
        Openers::listen_on(self, socket, options).map(Door::new)
    }

    fn connect(&self, address: &str, options: &Options) -> Result<Link> {
        Openers::connect(self, address.as_ref(), options).map(Link::new)
    }

    fn spawn(&self, command: &mut Command, options: &Options) -> Result<(Child, Link)> {
        let (child, connection) = Openers::spawn(self, command, options)?;
        Ok((child, Link::new(connection)))
    }

    fn connect_parent(&self, options: &Options) -> Result<Link> {
        O::Transport::connect_parent(options).map(Link::new)
    }
}

/// Permission to skip single cases, for any transport that declares a certain exception.
///
/// It has no effect on a transport whose [`Info::exceptions`] lacks that exception, and it cannot
/// name a case that checks another point of the contract.
#[derive(Clone, Copy, Debug)]
pub struct Waiver {
    point: u8,
    words: &'static str,
    cases: &'static [&'static str],
}

impl Waiver {
    /// Waives `cases` where an exception to `point` contains `words`.
    pub const fn new(point: u8, words: &'static str, cases: &'static [&'static str]) -> Self {
        Self { point, words, cases }
    }

    /// Whether `subject` declares the exception that this waiver rests on.
    pub fn applies_to(&self, subject: &Subject) -> bool {
        self.exception_in(&subject.info).is_some()
    }

    /// The sentence in `info` that this waiver rests on.
    fn exception_in(&self, info: &Info) -> Option<&'static str> {
        let mut declared = info.exceptions.iter();
        declared.find(|(point, how)| *point == self.point && how.contains(self.words)).map(|e| e.1)
    }
}

/// A transport for [`run`](crate::run) to check.
pub struct Subject {
    pub(crate) info: Info,
    /// Replaces the wait mode in the tests' names. Each case then runs once.
    pub(crate) form: Option<&'static str>,
    pub(crate) brief: bool,
    pub(crate) returns_memory: bool,
    pub(crate) heeds_options: bool,
    /// How the process that runs a case opens connections.
    pub(crate) near: Box<dyn Open>,
    /// How its peers open connections, if that differs.
    far: Option<Box<dyn Open>>,
    waivers: Vec<Waiver>,
}

impl Subject {
    /// A blocking transport, in each wait mode that it offers.
    pub fn of<T: Transport + 'static>() -> Self {
        Self::new(T::INFO, None, Box::new(ByType::<T>(PhantomData)))
    }

    /// An async transport on tokio, as `NAME::async::CASE`. Cancelling a call stands in for a
    /// timeout.
    pub fn of_async<T: AsyncTransport>() -> Self {
        Self { form: Some("async"), ..Self::of::<Blocking<T, true>>() }
    }

    /// The transport that `openers` opens, as `NAME::FORM::CASE`.
    pub fn opened_by(info: Info, form: &'static str, openers: impl Openers) -> Self {
        Self::new(info, Some(form), Box::new(openers))
    }

    fn new(info: Info, form: Option<&'static str>, near: Box<dyn Open>) -> Self {
        Self {
            info,
            form,
            brief: false,
            returns_memory: false,
            heeds_options: false,
            near,
            far: None,
            waivers: Vec::new(),
        }
    }

    /// Makes the peers use `other`, another form of the same transport, as `NAME::mixed::CASE`.
    #[must_use]
    pub fn against(self, other: Self) -> Self {
        Self { form: Some("mixed"), far: Some(other.near), ..self }
    }

    /// Runs only the main cases, for a thin layer over a transport that is checked in full.
    /// `IPC_CONFORMANCE_THOROUGH` overrides it.
    #[must_use]
    pub fn briefly(self) -> Self {
        Self { brief: true, ..self }
    }

    /// Also checks that the memory of large messages goes back to the system. The contract does not
    /// ask for that, and the default `send_with` leaves it to the allocator.
    #[must_use]
    pub fn returning_memory(self) -> Self {
        Self { returns_memory: true, ..self }
    }

    /// Also checks [`Options::wait_for_listener`], [`Options::on_refusal`] and abstract names. A
    /// transport that implements its own listener need not support those.
    #[must_use]
    pub fn heeding_options(self) -> Self {
        Self { heeds_options: true, ..self }
    }

    /// Skips the cases of those `waivers` that rest on an exception which this transport declares.
    #[must_use]
    pub fn waive(mut self, waivers: &[Waiver]) -> Self {
        self.waivers.extend(waivers);
        self
    }

    /// The point and the name of each case in its waivers.
    pub(crate) fn waived(&self) -> impl Iterator<Item = (u8, &'static str)> {
        self.waivers.iter().flat_map(|waiver| waiver.cases.iter().map(|name| (waiver.point, *name)))
    }

    /// Why `case` is waived, if it is.
    pub(crate) fn excuse(&self, case: &str) -> Option<String> {
        self.waivers.iter().filter(|waiver| waiver.cases.contains(&case)).find_map(|waiver| {
            let exception = waiver.exception_in(&self.info)?;
            Some(format!("exception to point {}: {exception}", waiver.point))
        })
    }

    /// Whether its connections can be split.
    pub(crate) fn splits(&self) -> bool {
        !self.info.exceptions.iter().any(|(_, how)| how.contains("be split"))
    }

    /// Whether it refuses a peer that is not trusted.
    #[cfg(unix)]
    pub(crate) fn must_trust(&self) -> bool {
        self.info.exceptions.iter().any(|&(point, _)| point == 7)
    }

    pub(crate) fn far(&self) -> &dyn Open {
        self.far.as_deref().unwrap_or(&*self.near)
    }
}

impl fmt::Debug for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Subject").field(&self.info.name).field(&self.form).finish()
    }
}
