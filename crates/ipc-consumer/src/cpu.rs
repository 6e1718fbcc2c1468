//! Pinning to a CPU, and measuring a process's CPU time and context switches.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use core_affinity::CoreId;
use serde::{Deserialize, Serialize};

static BEFORE_PINNING: LazyLock<Vec<usize>> = LazyLock::new(allowed);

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
    LazyLock::force(&BEFORE_PINNING);
    core_affinity::set_for_current(CoreId { id: core })
}

/// Gives this thread, and the threads and children that it starts later, the CPUs that the process
/// had before its first [`pin`].
pub fn unpin() {
    crate::sys::run_on(&BEFORE_PINNING);
}

/// The CPU time and context switches of all the threads of a process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// User and system time.
    pub cpu_ns: u64,
    /// Voluntary and involuntary context switches, where the system counts them.
    pub switches: Option<u64>,
    /// The time over which this was measured.
    pub window: Duration,
}

/// Measures what this process costs from now on.
#[derive(Clone, Copy, Debug)]
pub struct Meter {
    cpu_ns: u64,
    switches: Option<u64>,
    start: Instant,
}

impl Meter {
    /// Starts measuring.
    pub fn start() -> Self {
        let (cpu_ns, switches) = crate::sys::usage();
        Self { cpu_ns, switches, start: Instant::now() }
    }

    /// The cost since the start.
    pub fn read(self) -> Usage {
        let now = Self::start();
        let switches = now.switches.zip(self.switches);
        Usage {
            cpu_ns: now.cpu_ns.saturating_sub(self.cpu_ns),
            switches: switches.map(|(now, then)| now.saturating_sub(then)),
            window: now.start - self.start,
        }
    }
}

impl Usage {
    /// The cost without `cpu_time`.
    #[must_use]
    pub fn less(self, cpu_time: Duration) -> Self {
        Self { cpu_ns: self.cpu_ns.saturating_sub(cpu_time.as_nanos() as u64), ..self }
    }

    /// The CPU time that falls in `span`. Reading the meter takes microseconds, so the window is a
    /// little longer than the exchanges within it, which matters when those are few.
    pub fn cpu_ns_within(self, span: Duration) -> f64 {
        self.cpu_ns as f64 * span.div_duration_f64(self.window).min(1.0)
    }
}
