//! Runs a plan.
//!
//! Each result is measured by some `job::Participants`: pairs of a producer thread and a consumer
//! process, client processes and their server, or publishers and subscribers. A run keeps many of
//! those open, all asleep but one, and gives each result a short round in turn, so that drift
//! affects all results alike. The `floor::Floor`, a bare cache line's round trip between the two
//! CPUs, is measured between the rounds.
//!
//! `round_plan` describes a round, `pool` the connections that rounds run on, and `run` the extra
//! rounds. `pair_group`, `clients` and `broadcast` describe the three kinds of participants.
//!
//! A blocking round trip over a socket is four system calls and two wake-ups, which cost far more
//! than copying a kilobyte. Spinning removes the wake-ups, and shared memory also removes the
//! calls. Each wait mode is a result of its own, to keep the two effects apart.
//!
//! Blocking TCP round trips can be checked against sockperf, while the floor does not change:
//!
//! ```sh
//! taskset -c 1 sockperf server --tcp -i 127.0.0.1 -p 7000 &
//! taskset -c 0 sockperf ping-pong --tcp -i 127.0.0.1 -p 7000 -m 1024 -t 1 --full-rtt
//! cargo run --release -- -m tcp -s 1KB --wait block --cores 0,1
//! ```

mod barrier;
mod batches;
pub(crate) mod broadcast;
pub(crate) mod clients;
mod clock;
pub mod failure;
pub mod floor;
pub mod job;
pub(crate) mod link;
mod memory;
pub mod pair;
mod pair_group;
mod parts;
mod placement;
mod pool;
mod producer;
pub(crate) mod relaunch;
mod round_plan;
mod run;
mod schedule;
mod statistics;
pub mod stop;
mod summary;
pub(crate) mod syscalls;
mod trial;
mod workers;

pub(crate) use run::{Observer, run};
