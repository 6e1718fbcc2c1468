//! A new publisher's *invitations*: its connections to the subscribers that were there first.
//!
//! The publisher's hello and its memory wait in each subscriber's socket, even before the
//! connection is accepted and after the publisher has gone. So the publisher waits for no
//! subscriber.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use ipc_core::{Error, Result};
use ipc_sys as sys;

use super::folder::Seat;
use super::name::{Name, Role};
use crate::desk::{Applicant, Desk};
use crate::settings::Delivery;

/// How soon to connect again to a member whose listen queue is full. No event tells when it has
/// room.
pub(super) const CALL_AGAIN: Duration = Duration::from_millis(200);

#[derive(Debug)]
pub(crate) struct Invitations {
    seat: Seat,
    /// The `Latest` and `Recent` subscribers whose queue was full.
    unreached: Vec<Name>,
}

impl Invitations {
    /// Has `desk` admit the subscribers of the folder.
    pub(super) fn send(seat: Seat, desk: &mut Desk) -> Result<Self> {
        let mut unreached = Vec::new();
        for name in seat.look_around()? {
            if invite(&seat, name, desk)? {
                continue;
            }
            let reason = format!(
                "process {} is not receiving, and its queue is full of new publishers; \
                 have it receive, or end it",
                name.pid
            );
            let error = Error::io("reach a subscriber", io::Error::other(reason));
            if let Role::Subscriber { delivery: Delivery::Every, .. } = name.role {
                return Err(error);
            }
            desk.refusals.push(error);
            unreached.push(name);
        }
        if desk.owes_answers() {
            let action =
                "hand memory to a subscriber while idle ones hold too many descriptors in flight";
            return Err(Error::io(action, rustix::io::Errno::TOOMANYREFS));
        }
        Ok(Self { seat, unreached })
    }

    /// Connects again to the unreached subscribers if that `is_due`. Returns how soon to retry, if
    /// any is left.
    pub(crate) fn retry(&mut self, desk: &mut Desk, is_due: bool) -> Option<Duration> {
        self.unreached
            .retain(|&name| !is_due || !matches!(invite(&self.seat, name, desk), Ok(true)));
        (!self.unreached.is_empty()).then_some(CALL_AGAIN)
    }
}

/// Connects to the member if it is a subscriber, and admits or refuses it. Returns false if its
/// queue is full.
fn invite(seat: &Seat, name: Name, desk: &mut Desk) -> Result<bool> {
    let Role::Subscriber { delivery, sleeps } = name.role else { return Ok(true) };
    let path = seat.folder.path_of(name);
    let refusal = match sys::dial(&path) {
        Ok(Some(socket)) if seat.admits(&socket, &desk.options) => {
            let socket = Arc::new(socket);
            desk.admit(Applicant { socket, delivery, sleeps, member: name.id, joined_by: None })?;
            return Ok(true);
        }
        Ok(Some(_)) => Error::permission_denied(
            path.display(),
            "that subscriber runs as another user; admit its group with `Options::group`",
        ),
        Ok(None) => return Ok(false),
        // It has ended, or it has yet to listen and will then connect to us.
        Err(Error::NoListener { .. }) => return Ok(true),
        Err(error @ Error::PermissionDenied { .. }) => error,
        Err(error) => return Err(error),
    };
    desk.refusals.push(refusal);
    Ok(true)
}
