//! Why an exchange went wrong.

/// Why an exchange went wrong.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// The transport reported an error. Its advice is given in the terms of the command line.
    #[error("{}", .0.to_string().replace("`Options::certificates`", "--certificates"))]
    Transport(ipc_core::Error),
    /// A message was not the one that was due.
    #[error("{0}")]
    Wrong(String),
    /// The consumer gave up, for this reason.
    #[error("the consumer reports: {0}")]
    Reported(String),
}

impl From<ipc_core::Error> for Fault {
    fn from(error: ipc_core::Error) -> Self {
        Self::Transport(error)
    }
}

impl Fault {
    /// The consumer's reason, if `message` is the control message with which it gives up.
    pub(crate) fn reported_in(message: &[u8]) -> Option<Self> {
        #[derive(serde::Deserialize)]
        enum LastMessage {
            Failed(String),
        }
        serde_json::from_slice(message)
            .ok()
            .map(|LastMessage::Failed(reason)| Self::Reported(reason))
    }

    /// Whether the peer closed the connection or died.
    pub fn is_disconnection(&self) -> bool {
        matches!(self, Self::Transport(ipc_core::Error::Disconnected { .. }))
    }
}
