//! Checking a secret that may come in several messages.

use crate::{Error, Result};

/// What a caller has sent of the secret so far.
pub(super) struct Proof<'a> {
    unheard: &'a [u8],
    matches: bool,
}

impl<'a> Proof<'a> {
    pub(super) fn of(secret: &'a str) -> Self {
        Self { unheard: secret.as_bytes(), matches: true }
    }

    /// Takes the next part, and says whether the caller is now proven. The verdict waits for the
    /// last byte: an earlier one would let a stranger find the secret a byte at a time.
    pub(super) fn hear(&mut self, part: &[u8]) -> Result<bool> {
        let stranger = || Error::protocol("the caller is not the child");
        let split = self.unheard.split_at_checked(part.len()).filter(|_| !part.is_empty());
        let (due, rest) = split.ok_or_else(stranger)?;
        self.matches &= due == part;
        self.unheard = rest;
        if rest.is_empty() && !self.matches { Err(stranger()) } else { Ok(rest.is_empty()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdicts(parts: &[&str]) -> Vec<Option<bool>> {
        let mut proof = Proof::of("abc");
        parts.iter().map(|part| proof.hear(part.as_bytes()).ok()).collect()
    }

    #[test]
    fn a_wrong_start_looks_like_a_right_one_until_the_end() {
        assert_eq!(verdicts(&["a", "b", "c"]), [Some(false), Some(false), Some(true)]);
        assert_eq!(verdicts(&["x", "b", "c"]), [Some(false), Some(false), None]);
    }

    #[test]
    fn an_empty_part_or_one_too_long_is_refused() {
        assert_eq!(verdicts(&[""]), [None]);
        assert_eq!(verdicts(&["ab", "cd"]), [Some(false), None]);
    }
}
