//! A received message that can be kept.

use std::fmt;
use std::ops::Deref;

/// A message that `recv_owned` returns. It can be kept, moved to another thread and outlive its
/// connection, and it dereferences to its bytes.
///
/// ```
/// let message = ipc_core::Message::from(b"ping".to_vec());
/// assert_eq!(&*message, b"ping");
/// ```
pub struct Message(Storage);

enum Storage {
    Copied(Vec<u8>),
    Lent(Box<dyn AsRef<[u8]> + Send + Sync>),
}

impl Message {
    /// For implementers of a transport: wraps the transport's own memory without a copy. `owner`
    /// provides the bytes, and must release the memory when it is dropped.
    pub fn lent(owner: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self(Storage::Lent(Box::new(owner)))
    }

    /// Whether the bytes lie in shared memory, and are not a private copy.
    pub fn is_lent(&self) -> bool {
        matches!(self.0, Storage::Lent(_))
    }
}

impl From<Vec<u8>> for Message {
    fn from(bytes: Vec<u8>) -> Self {
        Self(Storage::Copied(bytes))
    }
}

/// Copies the bytes only if they are lent.
impl From<Message> for Vec<u8> {
    fn from(message: Message) -> Self {
        match message.0 {
            Storage::Copied(bytes) => bytes,
            Storage::Lent(owner) => (*owner).as_ref().to_vec(),
        }
    }
}

impl Deref for Message {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Storage::Copied(bytes) => bytes,
            Storage::Lent(owner) => (**owner).as_ref(),
        }
    }
}

impl AsRef<[u8]> for Message {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Message({} bytes)", self.len())
    }
}
