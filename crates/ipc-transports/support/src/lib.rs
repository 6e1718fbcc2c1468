//! What the ipc-transport crates share. Not a stable API
