//! The one copy of the payload that all subscribers check their messages against.
//!
//! With a copy in each subscriber, the checks alone would fill the shared cache, and slow the
//! publisher down by more with every subscriber.

#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io;
use std::path::Path;

use ipc_consumer::Fault;
use ipc_consumer::series::Series;
use memmap2::Mmap;

const FILE: &str = "reference";

pub(super) struct Reference(Mmap);

impl Reference {
    pub(super) fn create(folder: &Path, size: usize) -> io::Result<()> {
        fs::write(folder.join(FILE), Series::requests(size).stamped())
    }

    pub(super) fn open(folder: &Path) -> io::Result<Self> {
        let file = File::open(folder.join(FILE))?;
        // SAFETY: the file is in this run's own folder, and nothing writes to it after `create`.
        unsafe { Mmap::map(&file) }.map(Self)
    }

    /// Checks every byte of `message`, which must be the next of `series`.
    #[inline(always)]
    pub(super) fn check(&self, series: &mut Series, message: &[u8]) -> Result<(), Fault> {
        if series.matches_with(&self.0, message) { Ok(()) } else { Err(series.complaint(message)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_byte_a_wrong_length_and_a_stale_message_are_refused() {
        for size in [0, 3, 4, 64, 65, 300] {
            let folder = tempfile::tempdir().unwrap();
            Reference::create(folder.path(), size).unwrap();
            let reference = Reference::open(folder.path()).unwrap();
            let mut series = Series::requests(size);
            series.seek(7);
            let message = series.stamped().to_vec();
            let mut accepts = |sequence, message: &[u8]| {
                series.seek(sequence);
                reference.check(&mut series, message).is_ok()
            };
            assert!(accepts(7, &message) && !accepts(7, &[&message[..], &[0]].concat()));
            assert_eq!(accepts(8, &message), size == 0);
            for at in 0..size {
                let mut wrong = message.clone();
                wrong[at] ^= 1;
                assert!(!accepts(7, &wrong), "byte {at} of {size}");
            }
        }
    }
}
