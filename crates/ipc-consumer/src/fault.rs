//! Why an exchange went wrong.

/// Why an exchange went wrong.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// The transport reported an error.
    #[error(transparent)]
    Transport(#[from] ipc_core::Error),
    /// A message was not the one that was due.
    #[error("{0}")]
    Wrong(String),
    /// The consumer gave up, for this reason.
    #[error("the consumer reports: {0}")]
    Reported(String),
}

impl Fault {
    /// Whether the peer closed the connection or died.
    pub fn is_disconnection(&self) -> bool {
        matches!(self, Self::Transport(ipc_core::Error::Disconnected { .. }))
    }
}
