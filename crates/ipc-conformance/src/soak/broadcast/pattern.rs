//! Messages that carry their number, and whose every byte can be checked against it.

/// The shortest message: its number alone.
pub const SHORTEST: usize = 8;

/// Fills `bytes`, which are at least [`SHORTEST`], as the message with this `number`.
pub fn fill(bytes: &mut [u8], number: u64) {
    let shade = shade(number, bytes.len());
    bytes[..SHORTEST].copy_from_slice(&number.to_le_bytes());
    bytes[SHORTEST..].fill(shade);
}

/// The number of a message from [`fill`].
///
/// # Panics
/// If any byte is wrong.
pub fn number(bytes: &[u8]) -> u64 {
    let (head, body) = bytes.split_first_chunk().expect("a message is too short");
    let number = u64::from_le_bytes(*head);
    let expected = [shade(number, bytes.len()); 4096];
    let whole = body.chunks(expected.len()).all(|chunk| *chunk == expected[..chunk.len()]);
    assert!(whole, "message {number} of {} bytes is torn", bytes.len());
    number
}

/// A length that depends on `number`: mostly in a slot or just past it, and at times up to 1 MB.
pub fn mixed_len(number: u64) -> usize {
    let random = (number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize;
    let span = match random % 256 {
        0 => 1 << 20,
        1..32 => 16 << 10,
        _ => 200,
    };
    SHORTEST + random / 256 % span
}

fn shade(number: u64, len: usize) -> u8 {
    (number.wrapping_add(len as u64) % 251) as u8
}
