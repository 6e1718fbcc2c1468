//! A work queue between processes, with any number of producers and consumers. Each message goes to
//! exactly one receive. It needs Linux. Start at [`Queue`].
//!
//! # Guarantees and limits
//!
//! - Any *member* (a process that has the queue open) can be killed. The messages that it had sent
//!   still arrive, those that it had received are lost, and the other members carry on. The memory
//!   that it held is freed once the process has been reaped.
//! - A send blocks while the queue holds [`Options::capacity`] bytes or more, or as [`Limits`]
//!   specifies. Up to 64 MiB of free memory is kept for later messages. It is released when a
//!   member has waited for a second and no message was sent, or when a member leaves.
//! - Members share one lock, and must trust each other. A member that is stopped inside a call, as
//!   by a debugger, blocks the others, and a call with a shorter timeout can then take 2 s.
//! - All members must use the same C library. For a kill to be safe, they must also be in the same
//!   PID namespace.
//!
//! # How it works
//!
//! The whole queue is in one anonymous memory file, which grows as needed and is freed when the
//! last member closes it. So a message that was sent does not depend on its sender, and a call that
//! need not wait makes no system call.
//!
//! Members change the queue under a robust mutex, which the kernel releases if its holder dies. One
//! holding of the lock is a *turn*. Each change goes into an undo log first, and the next holder
//! rolls back an unfinished turn. A long message is written and read outside the lock, in a block
//! that is recorded as held by one process. The other members reclaim such a block once that
//! process is gone.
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
