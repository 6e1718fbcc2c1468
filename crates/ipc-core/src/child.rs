//! A parent and the child that it starts.
//!
//! The parent listens at an address of its own choosing, and names it in the child's environment
//! together with a secret. The child proves itself by sending the secret, so that nobody else who
//! finds the address is taken for the child.

mod asynchronous;
mod candidates;
mod invitation;
mod process;
mod proof;

use std::ffi::{OsStr, OsString};
use std::process::Command;

use self::candidates::{Candidate, Candidates};
pub use self::invitation::Invitation;
pub use self::process::Child;

use crate::error::unless_timed_out;
use crate::half::{Receives, Sends};
use crate::temporary_folder;
use crate::{AddressKind, Deadline, Endpoint, Error, Info, Options, Result};

/// How many paths in the temporary folder are tried, and so how many spawns can overlap.
const PATH_SLOTS: u32 = 1024;

/// Starts `command`, and waits until `accept` returns the child's connection at `endpoint`.
pub(crate) fn spawn<T: Sends + Receives>(
    command: &mut Command,
    options: &Options,
    endpoint: Endpoint,
    mut accept: impl FnMut(Deadline) -> Result<T>,
) -> Result<(Child, T)> {
    let invitation = Invitation::new(endpoint)?;
    let mut child = invitation.start(command)?;
    let deadline = Deadline::after(options.get_connect_timeout());
    let mut candidates = Candidates::new(&invitation.secret);
    let connection = Invitation::wait_for(&mut child, deadline, |mut soon| {
        if candidates.have_room() {
            let by = if candidates.waiting.is_empty() { soon } else { Deadline::NOW };
            if let Some(connection) = unless_timed_out(accept(by))? {
                candidates.add(connection);
                // More may be queued behind it, the child among them.
                soon = Deadline::NOW;
            }
        }
        for index in (0..candidates.waiting.len()).rev() {
            match hear_secret(&mut candidates.waiting[index], soon) {
                Ok(()) => return Ok(Some(candidates.remove(index))),
                Err(Error::TimedOut { .. }) => {}
                // If this was the child, its exit is reported instead.
                Err(_) => drop(candidates.remove(index)),
            }
        }
        Ok(None)
    });
    let mut connection = connection?;
    connection.send_by(&[], deadline)?;
    child.kill_on_drop(false);
    Ok((child, connection))
}

/// Receives the rest of the secret.
fn hear_secret(candidate: &mut Candidate<'_, impl Receives>, by: Deadline) -> Result<()> {
    while !candidate.proof.hear(candidate.connection.recv_by(by)?)? {}
    Ok(())
}

pub(crate) fn connect_parent<T: Sends + Receives>(
    info: &Info,
    options: &Options,
    connect: impl FnOnce(&OsStr) -> Result<T>,
) -> Result<T> {
    let invitation = Invitation::received_for(info.name)?;
    let mut parent = connect(invitation.endpoint.address())?;
    let deadline = Deadline::after(options.get_connect_timeout());
    for part in invitation.secret_in_parts(parent.max_message()) {
        parent.send_by(part, deadline)?;
    }
    parent.recv_by(deadline)?;
    Ok(parent)
}

/// Listens on a free loopback port, or at the first free one of a fixed series of paths. Reusing
/// the names means that what a crash leaves behind is taken over, and does not pile up.
pub fn listen_anywhere<L>(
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
    let folder = temporary_folder()?;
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
    // If the last path fails too, the folder is at fault. The caller did not choose the path, so
    // the error names `TMPDIR`.
    let advice = "set TMPDIR to a folder that you can write to";
    listen(path(PATH_SLOTS)).map_err(|error| match error {
        Error::PermissionDenied { .. } => Error::permission_denied(folder.display(), advice),
        Error::InvalidAddress { address, reason } => {
            Error::invalid_address(address, format_args!("{reason}, or {advice}"))
        }
        other => other,
    })
}
