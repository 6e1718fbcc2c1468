//! How the program starts a copy of itself, and how the copy learns what it is for.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use ipc_core::{Options, Wait};
use serde::{Deserialize, Serialize};
use serde_json::Value;

const VARIABLE: &str = "IPC_CONFORMANCE_ROLE";

/// How long to allow for what should happen at once.
pub(crate) const PATIENCE: Duration = Duration::from_secs(45);

/// One side's [`Options`], in a form that can be sent to another process.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Setup {
    /// The wait mode's name.
    pub(crate) wait: String,
    pub(crate) max_message: Option<usize>,
    pub(crate) socket_buffer: Option<usize>,
    pub(crate) group: Option<u32>,
    pub(crate) trust_peer: bool,
    pub(crate) connect_timeout: Option<Duration>,
    pub(crate) wait_for_listener: bool,
    pub(crate) at_is_abstract: bool,
}

impl Setup {
    pub(crate) fn new(wait: Wait) -> Self {
        Self { wait: wait.name().into(), ..Self::default() }
    }

    pub(crate) fn options(&self) -> Options {
        let wait = Wait::ALL.iter().find(|wait| wait.name() == self.wait).expect("a wait mode");
        let timeout = self.connect_timeout.unwrap_or(PATIENCE);
        let options =
            Options::default().wait(*wait).connect_timeout(timeout).trust_peer(self.trust_peer);
        let options =
            options.wait_for_listener(self.wait_for_listener).at_is_abstract(self.at_is_abstract);
        let options = self.max_message.into_iter().fold(options, Options::max_message);
        let options = self.socket_buffer.into_iter().fold(options, Options::socket_buffer);
        self.group.into_iter().fold(options, Options::group)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Task {
    /// Run the case with this name.
    Case(String),
    /// Kill this many peers, for the soak.
    Kills { seed: u64, count: usize },
    /// Exchange this many messages, for the soak.
    Stream { seed: u64, count: u64 },
    /// Play this many rounds with a slow receiver or a send that is given up, for the soak.
    Rounds { seed: u64, count: u64 },
    /// End this many connections by a close, a shutdown or beside a forked child, for the soak.
    Endings { seed: u64, count: u64 },
    /// Carry out the order in `first`, then the orders that come from the socket at `control`.
    Peer { control: String, first: Option<Value> },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Role {
    /// The transport's place among the subjects, which are the same in every copy.
    pub(crate) subject: usize,
    pub(crate) setup: Setup,
    /// A folder for the suite's own files, apart from the temporary folder that the transport sees.
    pub(crate) home: PathBuf,
    pub(crate) task: Task,
    /// Whether the copy goes on after the process that started it has died.
    pub(crate) outlives_parent: bool,
}

impl Role {
    /// The role that this process was started for, if it is a copy.
    pub(crate) fn received() -> Option<Self> {
        Some(serde_json::from_str(&env::var(VARIABLE).ok()?).expect("a role"))
    }

    /// The command that starts a copy in this role, through `wrapper` unless that is empty.
    pub(crate) fn command(&self, wrapper: &[&str]) -> Command {
        let runner = runner().unwrap_or_default();
        let program = env::current_exe().expect("the path of this program");
        let words = wrapper.iter().copied().chain(runner.split_whitespace());
        let mut words = words.map(PathBuf::from).chain([program]);
        let mut command = Command::new(words.next().expect("a program"));
        command.args(words).env(VARIABLE, serde_json::to_string(self).expect("JSON"));
        command.stdin(Stdio::null());
        command
    }
}

/// The command through which Cargo was told to run programs for this architecture.
fn runner() -> Option<String> {
    let prefix = format!("CARGO_TARGET_{}_", env::consts::ARCH.to_uppercase());
    env::vars_os().find_map(|(name, value)| {
        name.to_str()?.strip_prefix(&prefix)?.strip_suffix("_RUNNER")?;
        value.into_string().ok()
    })
}

/// The number in an environment variable, if that is set.
pub(crate) fn setting(name: &str) -> Option<u64> {
    let text = env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} is {text:?}; set it to a whole number")))
}

pub(crate) fn thorough() -> bool {
    env::var_os("IPC_CONFORMANCE_THOROUGH").is_some()
}
