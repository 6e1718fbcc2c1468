//! Messages between processes through a mapped file and raw_sync events
