//! The far side of ipc-bench, for every transport
