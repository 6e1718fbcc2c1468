//! Messages between processes over a pair of FIFOs
