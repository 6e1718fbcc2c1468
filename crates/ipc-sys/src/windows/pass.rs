//! What a client sends first, to show that it could read the file at the listener's path.

pub(super) type Secret = [u8; 16];
/// What a client sends first: the secret, and its process id in four bytes, little-endian.
pub(super) const PASS_SIZE: usize = size_of::<Secret>() + size_of::<u32>();

/// The process id in `pass`, if its secret is right. The time taken tells nothing of the secret.
pub(super) fn admit(pass: &[u8], secret: &Secret) -> Option<u32> {
    let (theirs, id) = pass.split_first_chunk()?;
    let right = u128::from_le_bytes(*theirs) == u128::from_le_bytes(*secret);
    id.try_into().ok().filter(|_| right).map(u32::from_le_bytes)
}
