//! Runs a plan.
//!
//! A [`Lane`](lane::Lane) is a producer thread connected to a consumer process. A run keeps many
//! open, all asleep but one, and gives each result a short round in turn, with the
//! [`Floor`](floor::Floor) measured in between.

mod clock;
pub mod floor;
mod gate;
pub mod lane;
mod lanes;
mod link;
mod placement;
mod portion;
pub mod round;
mod run;
pub mod stop;
mod summary;
pub(crate) mod syscalls;
mod trial;

pub(crate) use run::{Observer, run};
