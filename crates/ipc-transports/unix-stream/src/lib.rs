//! Messages between processes over a Unix stream socket
