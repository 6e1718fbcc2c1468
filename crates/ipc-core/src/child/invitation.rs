//! What a parent tells its child.

use std::env;
use std::process::Command;
use std::time::Duration;

use super::process::Child;
use crate::{Deadline, Endpoint, Error, Result};

/// How often a waiting parent checks whether its child has ended.
pub(super) const EXIT_CHECK: Duration = Duration::from_millis(10);
const TRANSPORT_VAR: &str = "IPC_PARENT_TRANSPORT";
const ADDRESS_VAR: &str = "IPC_PARENT_ADDRESS";
const SECRET_VAR: &str = "IPC_PARENT_SECRET";

/// What a parent tells its child through the environment. Not a stable API.
#[doc(hidden)]
#[derive(Debug)]
pub struct Invitation {
    /// Where the parent listens.
    pub endpoint: Endpoint,
    pub(super) secret: String,
}

impl Invitation {
    /// An invitation to `endpoint` with a fresh secret.
    pub fn new(endpoint: Endpoint) -> Result<Self> {
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(|cause| Error::io("get random bytes", cause))?;
        Ok(Self { endpoint, secret: format!("{:032x}", u128::from_ne_bytes(random)) })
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

    /// Starts `command` with this invitation. The child is killed on drop, so that a `spawn` that
    /// fails or is cancelled leaves no process. Turn that off once the child has connected.
    pub fn start(&self, command: &mut Command) -> Result<Child> {
        // A relative TMPDIR would name another folder in a child that has another working
        // directory.
        let is_inherited = command.get_envs().all(|(name, _)| name != "TMPDIR");
        if is_inherited && env::temp_dir().is_relative() {
            command.env("TMPDIR", crate::temporary_folder()?);
        }
        let mut child = command
            .env(TRANSPORT_VAR, self.endpoint.transport())
            .env(ADDRESS_VAR, self.endpoint.address())
            .env(SECRET_VAR, &self.secret)
            .spawn()
            .map(Child::from)
            .map_err(|cause| Error::io(format_args!("start {:?}", command.get_program()), cause))?;
        child.kill_on_drop(true);
        Ok(child)
    }

    /// Calls `attempt` with short deadlines until it has an answer, `child` ends or time is up.
    /// After an error the child is gone.
    pub fn wait_for<T>(
        child: &mut Child,
        deadline: Deadline,
        mut attempt: impl FnMut(Deadline) -> Result<Option<T>>,
    ) -> Result<T> {
        loop {
            let outcome = match attempt(deadline.within(EXIT_CHECK)) {
                Ok(Some(answer)) => return Ok(answer),
                Ok(None) | Err(Error::TimedOut { .. }) => keep_waiting(child, deadline),
                Err(other) => Err(other),
            };
            if let Err(error) = outcome {
                // If the kill is not permitted, skip the wait, which might never end.
                let _ = child.kill().and_then(|()| child.wait());
                return Err(error);
            }
        }
    }

    /// The secret, in several messages if `limit` is too small for one.
    pub(super) fn secret_in_parts(&self, limit: usize) -> impl Iterator<Item = &[u8]> {
        self.secret.as_bytes().chunks(limit.max(1))
    }
}

/// Fails if `child` has ended, or if its time to connect is up.
pub(super) fn keep_waiting(child: &mut Child, deadline: Deadline) -> Result<()> {
    let ended = child.try_wait().map_err(|cause| Error::io("watch the child", cause))?;
    if let Some(status) = ended {
        return Err(Error::ChildExited { status });
    }
    if deadline.has_passed() {
        return Err(Error::timed_out("the child to call `connect_parent`"));
    }
    Ok(())
}
