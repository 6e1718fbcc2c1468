//! Compares ways of talking between two processes on one machine
