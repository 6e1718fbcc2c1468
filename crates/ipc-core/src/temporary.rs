//! The temporary folder.

use std::env;
use std::path::{self, PathBuf};

use crate::{Error, Result};

/// The absolute path of the temporary folder. An empty `TMPDIR` counts as unset, as it does for
/// `mktemp`. Not a stable API.
#[doc(hidden)]
pub fn temporary_folder() -> Result<PathBuf> {
    let folder = env::temp_dir();
    if folder.as_os_str().is_empty() {
        return Ok("/tmp".into());
    }
    path::absolute(&folder).map_err(|cause| {
        Error::io(format_args!("find {}, which TMPDIR names", folder.display()), cause)
    })
}
