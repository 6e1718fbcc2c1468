//! What a run measured: the types of `results.json`, which `docs/results-format.md` describes.
//!
//! Files that were written once must stay readable. So a key is never renamed or given another
//! meaning, and a new key needs a default.

mod config;
#[cfg(test)]
pub(crate) mod examples;
mod figures;
mod file;
mod pattern;
mod run;
#[cfg(test)]
mod tests;

pub use config::{Config, Workload};
pub(crate) use config::{TOUCHES, WAITS};
pub use figures::Figures;
pub use file::Error;
pub(crate) use file::{FILE_NAME, write_atomically};
pub use pattern::{Pattern, Receive};
pub use run::{Clock, Placement, Results, Row, Run, Status};
