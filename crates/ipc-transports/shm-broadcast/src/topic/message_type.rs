//! The declared type of a topic's messages.

use std::fmt;

/// The name, size and alignment of the values that a topic carries. Members agree if all three are
/// equal.
///
/// ```
/// use ipc_transport_shm_broadcast::MessageType;
///
/// #[repr(C)]
/// struct Pose([f64; 3]);
///
/// assert_eq!(MessageType::of::<Pose>(), MessageType::new("Pose", 24, align_of::<f64>()));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct MessageType {
    /// Any text of up to [`LONGEST_NAME`](Self::LONGEST_NAME) bytes, such as `Pose` or `Pose v2`.
    pub name: String,
    /// The size of one value in bytes.
    pub size: usize,
    /// The alignment of a value.
    pub align: usize,
}

impl MessageType {
    /// The greatest length of a name in bytes.
    pub const LONGEST_NAME: usize = 900;

    /// A type with a name of your choice, and a size and an alignment in bytes.
    pub fn new(name: impl Into<String>, size: usize, align: usize) -> Self {
        Self { name: name.into(), size, align }
    }

    /// The name, size and alignment of `T`. The name has no crate or module in it, so two programs
    /// can each define the type.
    pub fn of<T>() -> Self {
        let is_in_name = |it: char| it.is_alphanumeric() || it == '_';
        let mut parts = Vec::from_iter(std::any::type_name::<T>().split("::"));
        let last = parts.pop();
        let without_paths = parts
            .into_iter()
            .map(|part| part.trim_end_matches(|it| is_in_name(it) || it == '{' || it == '}'));
        Self::new(String::from_iter(without_paths.chain(last)), size_of::<T>(), align_of::<T>())
    }

    pub(super) fn encode(&self) -> String {
        format!("{} {} {}", self.size, self.align, self.name)
    }

    pub(super) fn decode(text: &str) -> Option<Self> {
        let mut fields = text.splitn(3, ' ');
        let (size, align) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
        Some(Self::new(fields.next()?, size, align))
    }
}

/// Such as `Pose (24 bytes, aligned to 8)`, with any control character escaped.
impl fmt::Display for MessageType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({} bytes, aligned to {})", self.name.escape_debug(), self.size, self.align)
    }
}

#[cfg(all(test, not(ipc_loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_no_paths() {
        assert_eq!(MessageType::of::<[Option<MessageType>; 2]>().name, "[Option<MessageType>; 2]");
    }
}
