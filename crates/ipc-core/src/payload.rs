//! Seeded test payloads: the same bytes on every machine and for every transport.
//!
//! ```
//! use ipc_core::payload;
//!
//! let (request, response) = (payload::request(7, 1024), payload::response(7, 1024));
//! assert!(request.iter().all(u8::is_ascii_alphanumeric));
//! assert!(request.iter().zip(&response).all(|(a, b)| a != b));
//! ```

const ALPHABET: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

/// `len` alphanumeric bytes. A shorter request with the same seed is a prefix of a longer one.
pub fn request(seed: u64, len: usize) -> Vec<u8> {
    generate(seed, len, 0)
}

/// `len` alphanumeric bytes that differ at every position from the [`request`] with this seed, so
/// that a reply written over its request cannot skip a byte unnoticed.
pub fn response(seed: u64, len: usize) -> Vec<u8> {
    generate(seed, len, ALPHABET.len() / 2)
}

fn generate(seed: u64, len: usize, rotation: usize) -> Vec<u8> {
    let letters: [u8; 256] = std::array::from_fn(|i| ALPHABET[(i + rotation) % ALPHABET.len()]);
    let mut bytes = vec![0; len];
    for (block, chunk) in (1u64..).zip(bytes.chunks_mut(8)) {
        let random = split_mix(seed, block).to_le_bytes();
        for (byte, pick) in chunk.iter_mut().zip(random) {
            *byte = letters[usize::from(pick)];
        }
    }
    bytes
}

/// The `n`th output of SplitMix64 (Steele, Lea and Flood, 2014). It is spelt out here because a
/// random-number crate may change its output between versions.
fn split_mix(seed: u64, n: u64) -> u64 {
    let mut z = seed.wrapping_add(n.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bytes_are_the_same_everywhere() {
        assert_eq!(split_mix(0, 1), 0xe220_a839_7b1d_cdaf);
        assert_eq!(request(0, 8), b"pJTzviWe");
    }

    #[test]
    fn the_seed_matters_and_the_length_does_not() {
        assert_ne!(request(1, 64), request(2, 64));
        assert_eq!(request(1, 13), request(1, 64)[..13]);
    }
}
