//! Messages between processes through shared memory that fails as cleanly as a socket
