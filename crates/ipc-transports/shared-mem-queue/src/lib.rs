//! Messages between processes over the shared-mem-queue crate
