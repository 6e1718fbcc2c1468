//! Messages between processes over QUIC, on UDP or a Unix datagram socket
