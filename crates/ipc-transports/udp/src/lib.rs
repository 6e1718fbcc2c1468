//! Messages between processes over UDP on loopback
