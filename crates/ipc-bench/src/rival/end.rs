//! What one side of a rival starts from.

use std::fs::File;
use std::path::PathBuf;

use ipc_consumer::shape::Side;

use super::waiting::Waiting;

/// One side's memory or descriptors, before they are in use.
pub(super) struct End {
    pub(super) side: Side,
    pub(super) outgoing: File,
    pub(super) incoming: File,
    /// For a library that finds its peer by name.
    #[cfg_attr(not(all(target_os = "linux", feature = "all")), allow(dead_code))]
    pub(super) folder: PathBuf,
    pub(super) waiting: Waiting,
}
