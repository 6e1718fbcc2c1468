//! A parent and the child that it starts.
//!
//! The parent listens at an address of its own choosing, and names it in the child's environment
//! together with a secret. The child proves itself by sending the secret, so that nobody else who
//! finds the address is taken for the child.

pub(crate) mod asynchronous;
mod invitation;
mod process;
mod proof;

use std::env;
use std::ffi::OsString;
use std::process::Command;
use std::time::Duration;

pub use self::invitation::Invitation;
pub use self::process::Child;
use self::proof::Proof;
use crate::{AddressKind, Deadline, Error, Info, Listener, Options, Result, Transport};

/// How often a waiting parent looks whether its child has ended.
const EXIT_CHECK: Duration = Duration::from_millis(10);
/// How many paths in the temporary folder are tried, and so how many spawns can overlap.
const PATH_SLOTS: u32 = 1024;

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
