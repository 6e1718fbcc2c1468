//! Refusals on their way to [`Options::on_refusal`], which is the user's code and so runs under no
//! lock.

use std::sync::{Arc, Mutex, PoisonError};

use ipc_core::{Error, Options};

#[derive(Clone, Debug, Default)]
pub(crate) struct Refusals(Arc<Mutex<Vec<Error>>>);

impl Refusals {
    pub(crate) fn push(&self, error: Error) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(error);
    }

    pub(crate) fn take(&self) -> Vec<Error> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// `options` for a listener whose refusals come here.
    pub(crate) fn collecting(&self, options: &Options) -> Options {
        let refusals = self.clone();
        options.clone().on_refusal(move |error| {
            refusals.push(match error {
                Error::TimedOut { waiting_for, .. } => Error::timed_out(waiting_for),
                Error::PermissionDenied { address, advice, .. } => {
                    Error::permission_denied(address, advice)
                }
                Error::Protocol { reason, .. } => Error::protocol(reason),
                other => Error::protocol(other),
            });
        })
    }
}
