//! The files that a case's processes have made.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::rig::Rig;

/// What is in the case's temporary folder, and in `/dev/shm` if no other case shares that.
#[derive(Debug, Default)]
pub(crate) struct Residue {
    pub(crate) paths: Vec<PathBuf>,
    pub(crate) bytes: u64,
}

impl Residue {
    pub(crate) fn now(rig: &Rig) -> Self {
        let mut residue = Self::default();
        residue.add(&env::temp_dir());
        if rig.own_shared_memory {
            residue.add(Path::new("/dev/shm"));
        }
        residue
    }

    fn add(&mut self, folder: &Path) {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(metadata) = entry.metadata() else { continue };
            if metadata.is_dir() {
                self.add(&entry.path());
            }
            #[cfg(unix)]
            let bytes = std::os::unix::fs::MetadataExt::blocks(&metadata) * 512;
            #[cfg(not(unix))]
            let bytes = metadata.len();
            self.bytes += bytes;
            self.paths.push(entry.path());
        }
    }
}
