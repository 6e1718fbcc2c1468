//! Compares ways of talking between two processes on one machine

pub mod compare;
pub mod machine;
pub mod report;
pub mod results;
