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
//! It takes the usual test arguments. A test is named `TRANSPORT::FORM::CASE`, where the form is
//! one of these:
//!
//! - a wait mode, for a blocking transport;
//! - `async`, for [`Subject::of_async`];
//! - `mixed`, for [`Subject::against`], such as an async side with a blocking one;
//! - the name given to [`Subject::opened_by`]. The bundled transports have `any` (opened by name)
//!   and `wait_set`.
//!
//! By default many cases run in only one wait mode, and some forms run only the main cases.
//! `IPC_CONFORMANCE_THOROUGH=1` runs every case in every form. This command checks one of the
//! bundled transports, or all of them without the filter:
//!
//! ```text
//! cargo test -p ipc-transports --all-features --test conformance -- shm_ring::
//! ```
//!
//! Each case runs in a fresh copy of the test program, with its own temporary folder and, given
//! the privileges, its own `/dev/shm`. That process starts more copies as its peers, and directs
//! them over a socket of its own. A case fails if it panics, prints anything or passes its
//! deadline; whatever it started is then killed.
//!
//! A case is left out if it does not apply to the transport's kind of address or to the platform.
//! It is reported as ignored, with the reason, if it needs a privilege such as root, if a declared
//! exception makes it impossible (see [`Waiver`]), or if it needs a call such as `split` that gives
//! `Unsupported`. A failure names the promise that was broken.
//!
//! The cases allow generous deadlines. The [`soak`] measures how soon a death is noticed.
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
