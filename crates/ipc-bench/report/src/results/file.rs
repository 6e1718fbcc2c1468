//! Reading and writing `results.json`.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::run::{FORMAT, Results};

/// The name of the results in an output folder.
pub const FILE_NAME: &str = "results.json";

/// The largest results file that is read: 32 MiB, some tens of thousands of rows.
pub(super) const MAX_FILE_BYTES: u64 = 32 << 20;

/// Why results could not be read, or a file could not be written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file could not be opened, or is not UTF-8.
    #[error("cannot read {}: {}", .0.display(), .1)]
    Read(PathBuf, io::Error),
    /// The file could not be written.
    #[error("cannot write {}: {}", .0.display(), .1)]
    Write(PathBuf, io::Error),
    /// The file is past the limit of 32 MiB.
    #[error("{} is larger than {} MiB, the limit for a results file", .0.display(), MAX_FILE_BYTES >> 20)]
    TooLarge(PathBuf),
    /// The file ends in the middle.
    #[error("{} is truncated: it ends at line {}; copy it again or repeat the run", .0.display(), .1)]
    Truncated(PathBuf, usize),
    /// The file is in a format from the future.
    #[error("{} is in format {}, and this ipc-bench reads up to format {FORMAT}; use a newer ipc-bench", .0.display(), .1)]
    Newer(PathBuf, u64),
    /// The file is something else, or a value in it is wrong.
    #[error("{} is not a valid {FILE_NAME} of ipc-bench: {}", .0.display(), .1)]
    Invalid(PathBuf, serde_json::Error),
}

impl Results {
    /// Reads a results file, or the one in a folder.
    pub fn load(path: &Path) -> Result<Self, Error> {
        /// The one key that every format has.
        #[derive(Deserialize)]
        #[serde(expecting = "an object with the keys `format` and `results`")]
        struct Header {
            format: std::num::NonZeroU64,
        }

        let path = if path.is_dir() { path.join(FILE_NAME) } else { path.to_owned() };
        let text = read_within_limit(&path)?;
        let json = text.trim_start_matches('\u{feff}');
        // Only a full parse tells a number that is cut short from a malformed one.
        let ends_early =
            || serde_json::from_str::<serde_json::Value>(json).is_err_and(|e| e.is_eof());
        let refuse = |error: serde_json::Error| match !error.is_data() && ends_early() {
            true => Error::Truncated(path.clone(), error.line()),
            false => Error::Invalid(path.clone(), error),
        };
        let format = serde_json::from_str::<Header>(json).map_err(refuse)?.format.get();
        if format > FORMAT {
            return Err(Error::Newer(path, format));
        }
        serde_json::from_str(json).map_err(refuse)
    }

    /// Writes `results.json` into an existing folder. A reader sees the old file or the new one,
    /// never a part.
    pub fn save(&self, folder: &Path) -> Result<(), Error> {
        let path = folder.join(FILE_NAME);
        match serde_json::to_string_pretty(self) {
            Ok(json) => write_atomically(&path, json + "\n"),
            Err(error) => Err(Error::Write(path, error.into())),
        }
    }
}

fn read_within_limit(path: &Path) -> Result<String, Error> {
    let failed = |error| Error::Read(path.to_owned(), error);
    let file = File::open(path).map_err(failed)?;
    let mut text = String::new();
    // A pipe has no length, so the read is bounded as well.
    if file.metadata().map_err(failed)?.len() > MAX_FILE_BYTES
        || file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text).map_err(failed)? as u64
            > MAX_FILE_BYTES
    {
        return Err(Error::TooLarge(path.to_owned()));
    }
    Ok(text)
}

/// Writes beside `path`, then renames.
pub(crate) fn write_atomically(path: &Path, bytes: impl AsRef<[u8]>) -> Result<(), Error> {
    let partial = path.with_extension(format!("{}.partial", std::process::id()));
    fs::write(&partial, bytes).and_then(|()| fs::rename(&partial, path)).map_err(|error| {
        // There may be nothing to remove, and `error` is the one that tells why.
        let _ = fs::remove_file(&partial);
        Error::Write(path.to_owned(), error)
    })
}
