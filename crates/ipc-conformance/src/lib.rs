//! One suite that checks a [`Transport`](ipc_core::Transport) against the delivery contract,
//! between real processes. Not a stable API.
//!
//! Give a test `harness = false` in `Cargo.toml`, and call [`run`] from its `main`:
//!
//! ```no_run
//! use ipc_transport_conformance::{Subject, run};
//!
//! # fn check<Mine: ipc_core::Transport + 'static>() -> std::process::ExitCode {
//! run([Subject::of::<Mine>()])
//! # }
//! ```
//!
//! It takes the usual test arguments. A test is named `TRANSPORT::WAIT::CASE`.
//!
//! Each case runs in a fresh copy of the test program, with its own temporary folder and, given
//! the privileges, its own `/dev/shm`. That process starts more copies as its peers, and directs
//! them over a socket of its own. A case fails if it panics, prints anything or passes its
//! deadline; whatever it started is then killed.
//!
//! A case is left out if it does not apply to the transport's kind of address or to the platform.
//! It is reported as ignored, with the reason, if it lacks a privilege, has a [`Waiver`], or needs a
//! call such as `split` that gives `Unsupported`. A failure names the promise that was broken.
//!
//! | Environment variable | Effect |
//! |---|---|
//! | `IPC_CONFORMANCE_THOROUGH` | Runs every case in every wait mode, with more repetitions. |
//! | `IPC_CONFORMANCE_SEED` | Replaces the seed of the random cases, which is 0, and shifts which case gets which wait mode. |
//! | `IPC_CONFORMANCE_DEADLINE` | The seconds that one case may take, 120 by default. |
//! | `RUST_BACKTRACE=full` | Adds backtraces to a failure. |
//! | `CARGO_TARGET_<TRIPLE>_RUNNER` | Starts each copy through this command, such as an emulator. |

mod blocking;
mod calls;
mod case;
mod cases;
mod connection;
mod control;
mod isolate;
mod link;
mod message;
mod order;
#[cfg(unix)]
mod passing;
mod peer;
mod residue;
mod rig;
mod role;
mod runner;
mod script;
mod servant;
mod slots;
pub mod soak;
mod subject;
mod sys;
#[cfg(unix)]
mod users;
mod ways;

pub use runner::run;
pub use subject::{Openers, Subject, Waiver};
#[cfg(target_os = "linux")]
pub use sys::seccomp::refusing_single_bytes;
