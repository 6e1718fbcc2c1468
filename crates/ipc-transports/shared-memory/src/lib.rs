//! Messages between processes through POSIX shared memory and raw_sync events
