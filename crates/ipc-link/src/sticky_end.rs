//! Reporting a connection's end in the same way every time.

use ipc_core::{Error, Result};

/// Whether a receive has found the end, and whether that was abrupt.
#[derive(Clone, Copy, Debug, Default)]
pub struct StickyEnd(Option<bool>);

impl StickyEnd {
    /// If a receive has found the end, fails with the same error.
    #[inline]
    pub fn check(self) -> Result<()> {
        match self.0 {
            None => Ok(()),
            Some(true) => Err(Error::cut_off()),
            Some(false) => Err(Error::disconnected()),
        }
    }

    /// Passes on the error of a read. An end is remembered, and is abrupt if it came
    /// `within_message`.
    #[inline]
    pub fn note(&mut self, error: Error, within_message: bool) -> Error {
        if let Error::Disconnected { abrupt, .. } = error {
            self.0.get_or_insert(abrupt || within_message);
        }
        self.check().err().unwrap_or(error)
    }
}
