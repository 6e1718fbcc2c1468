//! A parent and the child that it starts.
//!
//! The parent listens at an address of its own choosing, and names it in the child's environment
//! together with a secret. The child proves itself by sending the secret, so that nobody else who
//! finds the address is taken for the child.

pub(crate) mod asynchronous;
mod proof;

use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::ops::{Deref, DerefMut};
use std::process::{self, Command};
use std::time::Duration;
use std::{env, thread};

use self::proof::Proof;
use crate::{AddressKind, Deadline, Endpoint, Error, Info, Listener, Options, Result, Transport};

const TRANSPORT_VAR: &str = "IPC_PARENT_TRANSPORT";
const ADDRESS_VAR: &str = "IPC_PARENT_ADDRESS";
const SECRET_VAR: &str = "IPC_PARENT_SECRET";

/// How often a waiting parent looks whether its child has ended.
const EXIT_CHECK: Duration = Duration::from_millis(10);
/// How long a dropped child has to end by itself.
const GRACE: Duration = Duration::from_secs(1);
/// How many paths in the temporary folder are tried, and so how many spawns can overlap.
const PATH_SLOTS: u32 = 1024;

/// A child process from [`Transport::spawn`]. It dereferences to [`std::process::Child`].
///
/// Dropping it reaps the child: it has a second to end by itself, and is then killed.
///
/// ```
/// use ipc_core::{Options, Transport};
/// use std::process::{Command, ExitStatus};
///
/// fn run<T: Transport>(job: &[u8]) -> std::io::Result<ExitStatus> {
///     let (mut child, mut worker) = T::spawn(&mut Command::new("worker"), &Options::default())?;
///     worker.send(job)?;
///     worker.close()?;
///     child.wait()
/// }
/// ```
#[derive(Debug)]
pub struct Child(process::Child);

impl From<process::Child> for Child {
    fn from(child: process::Child) -> Self {
        Self(child)
    }
}

impl Deref for Child {
    type Target = process::Child;

    fn deref(&self) -> &process::Child {
        &self.0
    }
}

impl DerefMut for Child {
    fn deref_mut(&mut self) -> &mut process::Child {
        &mut self.0
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let grace = Deadline::after(GRACE);
        let mut pause = Duration::from_micros(100);
        // The standard library has no wait with a timeout.
        while matches!(self.0.try_wait(), Ok(None)) {
            if grace.has_passed() {
                let _ = self.0.kill().and_then(|()| self.0.wait());
                return;
            }
            thread::sleep(pause);
            pause = (pause * 2).min(EXIT_CHECK);
        }
    }
}

/// What a parent tells its child through the environment. Not a stable API.
#[derive(Debug)]
pub struct Invitation {
    /// Where the parent listens.
    pub endpoint: Endpoint,
    secret: String,
}

impl Invitation {
    /// An invitation to `endpoint` with a fresh secret.
    pub fn new(endpoint: Endpoint) -> Self {
        // The standard library keys its hashers from the system's random source.
        let random = |n: u8| RandomState::new().hash_one(n);
        Self { endpoint, secret: format!("{:016x}{:016x}", random(0), random(1)) }
    }

    /// The invitation that this process was started with.
    pub fn received() -> Result<Self> {
        match (env::var(TRANSPORT_VAR), env::var_os(ADDRESS_VAR), env::var(SECRET_VAR)) {
            (Ok(transport), Some(address), Ok(secret)) => {
                Ok(Self { endpoint: Endpoint::new(transport, address), secret })
            }
            _ => Err(Error::unsupported(
                "this process has no parent to connect to; start it with `spawn`",
            )),
        }
    }

    /// The invitation that this process was started with, which must be for `transport`.
    pub fn received_for(transport: &str) -> Result<Self> {
        let invitation = Self::received()?;
        match invitation.endpoint.transport() {
            theirs if theirs == transport => Ok(invitation),
            theirs => Err(Error::protocol(format_args!(
                "the parent speaks {theirs} and this side speaks {transport}"
            ))),
        }
    }

    /// Starts `command` with this invitation.
    pub fn start(&self, command: &mut Command) -> Result<Child> {
        command
            .env(TRANSPORT_VAR, self.endpoint.transport())
            .env(ADDRESS_VAR, self.endpoint.address())
            .env(SECRET_VAR, &self.secret)
            .spawn()
            .map(Child)
            .map_err(|cause| Error::io(format_args!("start {:?}", command.get_program()), cause))
    }

    /// Calls `attempt` with short deadlines until it has an answer, `child` ends or time is up.
    pub fn wait_for<T>(
        child: &mut Child,
        deadline: Deadline,
        mut attempt: impl FnMut(Deadline) -> Result<Option<T>>,
    ) -> Result<T> {
        loop {
            match attempt(deadline.within(EXIT_CHECK)) {
                Ok(Some(answer)) => return Ok(answer),
                Ok(None) | Err(Error::TimedOut { .. }) => {}
                Err(other) => return Err(other),
            }
            keep_waiting(child, deadline)?;
        }
    }

    /// The secret, in several messages if `limit` is too small for one.
    fn secret_in_parts(&self, limit: usize) -> impl Iterator<Item = &[u8]> {
        self.secret.as_bytes().chunks(limit.max(1))
    }
}

/// Fails if `child` has ended, or kills it and fails if its time to connect is up.
fn keep_waiting(child: &mut Child, deadline: Deadline) -> Result<()> {
    let ended = child.try_wait().map_err(|cause| Error::io("watch the child", cause))?;
    if let Some(status) = ended {
        return Err(Error::ChildExited { status });
    }
    if deadline.has_passed() {
        let _ = child.kill();
        return Err(Error::timed_out("the child to call `connect_parent`"));
    }
    Ok(())
}

pub(crate) fn spawn<T: Transport>(command: &mut Command, options: &Options) -> Result<(Child, T)> {
    let mut listener = listen_anywhere(&T::INFO, options, |address| T::listen(address, options))?;
    let invitation = Invitation::new(listener.endpoint().clone());
    let mut child = invitation.start(command)?;
    let deadline = Deadline::after(options.get_connect_timeout());
    let mut callers: Vec<(T, Proof<'_>)> = Vec::new();
    let connection = Invitation::wait_for(&mut child, deadline, |soon| {
        match listener.accept_by(if callers.is_empty() { soon } else { Deadline::NOW }) {
            Ok(caller) => callers.push((caller, Proof::of(&invitation.secret))),
            Err(Error::TimedOut { .. }) => {}
            Err(other) => return Err(other),
        }
        for index in (0..callers.len()).rev() {
            let (caller, proof) = &mut callers[index];
            match hear_secret(caller, proof, soon) {
                Ok(()) => return Ok(Some(callers.swap_remove(index).0)),
                Err(Error::TimedOut { .. }) => {}
                Err(_) => drop(callers.swap_remove(index)),
            }
        }
        Ok(None)
    });
    let mut connection = connection?;
    connection.send_by(&[], deadline)?;
    Ok((child, connection))
}

/// Receives the rest of the secret. `proof` keeps the progress.
fn hear_secret(caller: &mut impl Transport, proof: &mut Proof<'_>, by: Deadline) -> Result<()> {
    while !proof.hear(caller.recv_by(by)?)? {}
    Ok(())
}

pub(crate) fn connect_parent<T: Transport>(options: &Options) -> Result<T> {
    let invitation = Invitation::received_for(T::INFO.name)?;
    let mut parent = T::connect(invitation.endpoint.address(), options)?;
    let deadline = Deadline::after(options.get_connect_timeout());
    for part in invitation.secret_in_parts(parent.max_message()) {
        parent.send_by(part, deadline)?;
    }
    parent.recv_by(deadline)?;
    Ok(parent)
}

/// Listens on a free loopback port, or at the first free one of a fixed series of paths. Reusing
/// the names means that what a crash leaves behind is taken over, and does not pile up.
fn listen_anywhere<L>(
    info: &Info,
    options: &Options,
    listen: impl Fn(OsString) -> Result<L>,
) -> Result<L> {
    if options.get_max_message() == 0 {
        return Err(Error::unsupported(
            "the child must send a secret; raise `Options::max_message` to at least 1",
        ));
    }
    if info.address != AddressKind::Path {
        return listen("127.0.0.1:0".into());
    }
    let folder = std::path::absolute(env::temp_dir())
        .map_err(|cause| Error::io("find the temporary folder", cause))?;
    let path = |slot| OsString::from(folder.join(format!("ipc-child-{slot}.sock")));
    for slot in 1..PATH_SLOTS {
        match listen(path(slot)) {
            Err(
                Error::AddrInUse { .. }
                | Error::PermissionDenied { .. }
                | Error::InvalidAddress { .. },
            ) => {}
            outcome => return outcome,
        }
    }
    listen(path(PATH_SLOTS))
}
