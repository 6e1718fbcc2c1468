//! The results of `ipc-bench`, and their reports and comparisons. Not a stable API.
//!
//! Nothing here measures or knows a transport. So it is optimised for size, and is not compiled
//! again when a transport changes.

pub mod compare;
pub mod report;
pub mod results;
