//! Storage for a file that is to be mapped.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::fd::AsFd;

use rustix::io::{Errno, retry_on_intr};

use super::flavour;

/// A signal can undo a whole call, so each is short enough to fit between two signals.
const STEP: usize = 256 << 10;

/// Grows an empty file to `size` bytes with storage behind all of them, so that a full file system
/// is an error now and not `SIGBUS` when a mapped page is first touched.
pub fn reserve(file: &File, size: usize) -> io::Result<()> {
    extend(file, 0..size)
}

/// Like [`reserve`], for a file that is in use up to the start of `range`.
pub fn extend(mut file: &File, range: Range<usize>) -> io::Result<()> {
    super::check_file_size(range.end as u64)?;
    let outcome = range.clone().step_by(STEP).try_for_each(|start| {
        let len = STEP.min(range.end - start);
        retry_on_intr(|| flavour::allocate(file.as_fd(), start as u64, len as u64))
    });
    match outcome {
        Err(Errno::NOTSUP) => {
            file.seek(SeekFrom::Start(range.start as u64))?;
            io::copy(&mut io::repeat(0).take(range.len() as u64), &mut file).map(drop)
        }
        outcome => Ok(outcome?),
    }
}
