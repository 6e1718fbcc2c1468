//! What a run measured: the types of `results.json`, which `docs/results-format.md` describes.
//!
//! Files that were written once must stay readable. So a key is never renamed or given another
//! meaning, and a new key needs a default.

mod config;
#[cfg(test)]
pub(crate) mod examples;
mod figures;
mod file;
mod machine;
mod pattern;
mod run;
#[cfg(test)]
mod tests;

pub use config::{Arrivals, Config, Workload};
pub(crate) use config::{TOUCHES, WAITS};
pub use figures::Figures;
pub(crate) use file::write_atomically;
pub use file::{Error, FILE_NAME};
pub use machine::{Cache, Machine, Pinning};
pub use pattern::{Pattern, Receive, SHORTEST_VARIED};
pub use run::{Clock, Placement, Results, Row, Run, Status};
