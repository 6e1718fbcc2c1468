//! The keys of `machine` in the results.

use serde::{Deserialize, Serialize};

/// The hardware, system and build of a run. `None` means that it could not be found out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Machine {
    /// The processor's model name.
    pub cpu: Option<String>,
    /// Its architecture, such as `x86_64`.
    pub arch: Option<String>,
    /// How many logical CPUs are online.
    pub logical_cpus: Option<usize>,
    /// The caches of the first core used.
    pub caches: Vec<Cache>,
    /// The CPUs used: the producer's, then the consumer's, for each pair in turn. Only the
    /// producer's if the user started the consumer. Those of further clients come last.
    pub cores: Vec<usize>,
    /// Whether some pair ran on two hardware threads of one core.
    pub siblings: Option<bool>,
    /// Whether two processes had to share a CPU.
    pub shared_cpu: bool,
    /// How firmly the processes were held on `cores`.
    pub pinning: Option<Pinning>,
    /// The cores' worth of CPU time that a container or cgroup allows, if it sets a limit.
    pub cpu_quota: Option<f64>,
    /// The operating system, such as `linux`.
    pub os: Option<String>,
    /// The kernel's release.
    pub kernel: Option<String>,
    /// The hypervisor's name, `unknown` for one without a name, or `none` on bare metal.
    pub hypervisor: Option<String>,
    /// The frequency governor of the first core used.
    pub governor: Option<String>,
    /// The largest send buffer that a socket may ask for, in bytes.
    pub max_send_buffer: Option<u64>,
    /// The largest receive buffer that a socket may ask for, in bytes.
    pub max_receive_buffer: Option<u64>,
    /// The compiler's version.
    pub compiler: Option<String>,
    /// `release`, or `debug` for a build without optimisation or with debug assertions.
    pub profile: Option<String>,
}

/// One of a core's caches.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cache {
    /// `L1d`, `L1i`, `L2` and so on.
    pub name: String,
    /// Its size.
    pub bytes: u64,
}

/// How firmly processes were held on their CPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pinning {
    /// The system keeps them there.
    Strict,
    /// The system takes the request as a hint.
    Hint,
    /// The request was refused.
    None,
}

impl Machine {
    /// Whether the figures come from a debug build.
    pub fn is_debug(&self) -> bool {
        self.profile.as_deref() == Some("debug")
    }
}
