//! Messages between processes over peer-to-peer D-Bus
