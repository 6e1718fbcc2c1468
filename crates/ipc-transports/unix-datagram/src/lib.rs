//! Messages between processes over Unix datagram sockets
