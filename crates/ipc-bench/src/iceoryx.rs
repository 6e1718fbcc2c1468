//! A node of iceoryx2, for the rows that use that library directly.

use std::fmt::Debug;
use std::io;

use iceoryx2::prelude::*;
use ipc_core::{Error, Result};

/// The error for any of the library's own.
#[cold]
pub(crate) fn refused(cause: impl Debug) -> Error {
    Error::io("use iceoryx2", io::Error::other(format!("{cause:?}")))
}

/// A node with single-threaded ports, whose files lie in a [`Scratch`](crate::scratch::Scratch) folder.
pub(crate) fn node(folder: &std::path::Path) -> Result<Node<ipc::Service>> {
    let mut config = Config::default();
    let root = Path::new(folder.as_os_str().as_encoded_bytes()).map_err(refused)?;
    config.global.set_root_path(&root);
    config.global.prefix =
        FileName::new(&crate::scratch::memory_prefix(folder)).map_err(refused)?;
    config.global.node.cleanup_dead_nodes_on_creation = false;
    config.global.node.cleanup_dead_nodes_on_destruction = false;
    config.global.service.cleanup_dead_nodes_on_open = false;
    let node =
        NodeBuilder::new().config(&config).signal_handling_mode(SignalHandlingMode::Disabled);
    node.create().map_err(refused)
}
