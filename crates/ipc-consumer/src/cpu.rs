//! Pinning, and what a process has cost.

use core_affinity::CoreId;
use serde::{Deserialize, Serialize};

/// The CPUs that this thread may run on. Ask before pinning, which narrows them.
pub fn allowed() -> Vec<usize> {
    let cores: Vec<_> = core_affinity::get_core_ids().into_iter().flatten().map(|c| c.id).collect();
    if cores.is_empty() { vec![0] } else { cores }
}

/// Refuses a `core` that is not among the `allowed`, and names those.
pub fn check_allowed(core: usize, allowed: &[usize]) -> Result<(), String> {
    if allowed.contains(&core) {
        return Ok(());
    }
    let allowed: Vec<_> = allowed.iter().map(usize::to_string).collect();
    Err(format!("core {core} is not allowed for this process; choose from {}", allowed.join(", ")))
}

/// Pins this thread, and the threads and children that it starts later. Returns whether the system
/// agreed; on macOS even that is only a hint.
pub fn pin(core: usize) -> bool {
    core_affinity::set_for_current(CoreId { id: core })
}

/// What all the threads of a process have cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// User and system time.
    pub cpu_ns: u64,
    /// Voluntary and involuntary context switches, where the system counts them.
    pub switches: Option<u64>,
}

impl Usage {
    /// This process's cost so far.
    pub fn now() -> Self {
        crate::sys::usage()
    }

    /// The cost since `earlier`.
    #[must_use]
    pub fn since(self, earlier: Self) -> Self {
        Self {
            cpu_ns: self.cpu_ns.saturating_sub(earlier.cpu_ns),
            switches: self.switches.zip(earlier.switches).map(|(a, b)| a.saturating_sub(b)),
        }
    }
}
