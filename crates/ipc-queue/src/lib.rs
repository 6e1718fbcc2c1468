//! A work queue between processes: any number send, any number receive, and each message goes to one.
//! It needs Linux. Start at [`Queue`].
//!
//! # How it works
//!
//! All of a queue lies in one memory file with no name, which grows as needed and goes with its last
//! member. So a message that was sent needs nothing more from its sender, and a call that need not
//! wait makes no system call.
//!
//! Members take turns through a lock that the kernel frees when its holder dies. Each change is
//! logged first, and the next holder undoes a turn that was left unfinished. A long message is
//! written and read outside the lock, in a block that is listed under its holder's process. The
//! others take such a block back once that process is gone.
//!
//! | Module | Job |
//! |---|---|
//! | `queue`, `member` | the public type, and its two halves |
//! | `layout`, `space` | where things are, and mapping them |
//! | `lock`, `turn` | the lock, and changes that happen whole or not at all |
//! | `line`, `blocks`, `held` | the waiting messages, the memory for them, and a block in use |
//! | `shared`, `process`, `waking` | one process's view, who is alive, and sleeping |
//! | `accounts` | which consumer has taken what |

#![cfg(target_os = "linux")]

mod accounts;
mod blocks;
mod held;
mod layout;
mod limits;
mod line;
mod lock;
mod member;
mod process;
mod queue;
mod shared;
mod space;
mod turn;
mod waking;

pub use ipc_core::{Deadline, Error, Message, Options, Result};

pub use self::limits::Limits;
pub use self::queue::Queue;
