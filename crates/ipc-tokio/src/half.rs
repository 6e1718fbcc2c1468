//! A blocking half as a type of this crate.

use ipc_core::readiness::{Hint, Source};
use ipc_core::{Error, Interest, Readiness, Result};
use sync_wrapper::SyncWrapper;

/// A blocking half, or why the connection could not be split. Each call then fails with that.
pub(crate) struct Half<H>(SyncWrapper<Result<H, String>>);

impl<H> Half<H> {
    pub(crate) fn pair<G>(halves: Result<(H, G)>) -> (Self, Half<G>) {
        let (one, other) = match halves {
            Ok((one, other)) => (Ok(one), Ok(other)),
            Err(error) => (Err(error.to_string()), Err(error.to_string())),
        };
        (Self(SyncWrapper::new(one)), Half(SyncWrapper::new(other)))
    }

    pub(crate) fn into_inner(self) -> Option<H> {
        self.0.into_inner().ok()
    }

    #[inline]
    pub(crate) fn get(&mut self) -> Result<&mut H> {
        self.0.get_mut().as_mut().map_err(Error::unsupported)
    }
}

impl<H: Source> Source for Half<H> {
    fn arm(&mut self, interest: Interest) -> Result<Readiness<'_>> {
        self.get()?.arm(interest)
    }

    #[inline]
    fn ready_hint(&mut self, interest: Interest) -> Hint {
        self.get().map_or(Hint::Ready, |half| half.ready_hint(interest))
    }
}
