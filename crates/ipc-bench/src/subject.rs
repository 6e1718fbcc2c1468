//! What can be measured: the transports of the registry, the rivals, and a user's own transports.

use std::sync::OnceLock;

use ipc_consumer::control::Mode;
use ipc_consumer::open::{Loops, Opener};
use ipc_consumer::shape::{Shape, Workload};
use ipc_core::{AddressKind, Error, Info, Wait};
use ipc_transports::registry::{self, Entry};
use serde::{Deserialize, Serialize};

pub use crate::rival::Rival;
use crate::rival::bare::DESIGNS;

const BROADCAST: Info = Info::new(
    "shm_broadcast",
    "one copy in shared memory for all subscribers; only for --workload broadcast",
    AddressKind::Path,
);

static ADDED: OnceLock<Vec<Added>> = OnceLock::new();

/// A transport from another crate, in one of its forms or both.
#[derive(Debug)]
pub struct Added {
    pub(crate) info: Info,
    pub(crate) blocking: Option<Loops>,
    pub(crate) asynchronous: Option<Loops>,
}

impl Opener for Added {
    fn loops(&self, mode: Mode) -> ipc_core::Result<Loops> {
        let (loops, missing) = match mode {
            Mode::Blocking(_) => (self.blocking, "blocking form; add --async"),
            Mode::Async(_) => (self.asynchronous, "async form"),
        };
        loops.ok_or_else(|| Error::unsupported(format_args!("{} has no {missing}", self.info.name)))
    }
}

/// Makes `transports` subjects of this process, or says why one's name will not do.
pub(crate) fn add(transports: Vec<Added>) -> Result<(), String> {
    for (index, Added { info: Info { name, .. }, .. }) in transports.iter().enumerate() {
        let is_twice = transports[..index].iter().any(|other| same_name(other.info.name, name));
        let problem = if is_twice || Subject::find(name).is_ok() || same_name(name, "all") {
            "is taken"
        } else if name.is_empty() || name.contains([',', ' ']) {
            "cannot be written after --method"
        } else {
            continue;
        };
        return Err(format!("the name {name:?} {problem}; give your transport's `INFO` another"));
    }
    ADDED.set(transports).map_err(|_| "`Bench::run` can be called only once".to_owned())
}

/// Letter case makes no difference, and neither does `-` for `_`.
fn same_name(a: &str, b: &str) -> bool {
    a.trim().replace('-', "_").eq_ignore_ascii_case(&b.trim().replace('-', "_"))
}

/// A row's worth of the comparison. It passes between processes as its name.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(into = "&str", try_from = "String")]
pub enum Subject {
    /// A transport, which this build may lack.
    Transport(&'static Entry),
    /// A queue or a bare loop, which is no transport.
    Rival(Rival),
    /// A transport that the program's `main` has added.
    Added(&'static Added),
    /// `shm_broadcast`. It serves one workload only, so [`Subject::all`] leaves it out.
    Broadcast,
}

impl From<Subject> for &str {
    fn from(subject: Subject) -> Self {
        subject.name()
    }
}

impl TryFrom<String> for Subject {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        Self::find(&name)
    }
}

impl PartialEq for Subject {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Subject {
    /// The subjects that `all` stands for, whether or not this build has them.
    pub fn all() -> impl Iterator<Item = Self> {
        let listed = registry::entries().iter().map(Self::Transport);
        listed
            .chain(Rival::QUEUES.map(Self::Rival))
            .chain(ADDED.get().into_iter().flatten().map(Self::Added))
    }

    /// The bare loops of the `family` with this name. They are measured only when they are named.
    pub(crate) fn bare_loops(family: &str) -> impl Iterator<Item = Self> {
        let designs = DESIGNS.iter().filter(|design| same_name(design.family, family));
        designs.map(|design| Self::Rival(Rival::Bare(design)))
    }

    /// Those of [`all`](Self::all) that this build has.
    pub fn available() -> impl Iterator<Item = Self> {
        Self::all().filter(|subject| subject.info().is_ok())
    }

    /// The subject with this name or alias. The error suggests the nearest name.
    pub fn find(name: &str) -> Result<Self, String> {
        let wanted = name.trim().to_ascii_lowercase().replace('-', "_");
        let bare = DESIGNS.iter().map(|design| Self::Rival(Rival::Bare(design)));
        if let Some(subject) = Self::all()
            .chain([Self::Broadcast])
            .chain(bare)
            .find(|subject| same_name(subject.name(), name))
        {
            return Ok(subject);
        }
        registry::find(name).map(Self::Transport).map_err(|_| {
            if let Some(advice) = where_to_measure(&wanted) {
                return format!("{name:?} is not a method of this program; {advice}");
            }
            let likeness = |subject: &Self| {
                let names = subject.aliases().iter().copied().chain([subject.name()]);
                names.map(|name| strsim::jaro_winkler(name, &wanted)).fold(0.0, f64::max)
            };
            let nearest = Self::all().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
            let hint = nearest.filter(|subject| likeness(subject) > 0.7);
            let hint = hint.map(|subject| format!("; did you mean {}?", subject.name()));
            let names: Vec<_> = Self::available().map(Self::name).collect();
            format!(
                "no method is called {name:?}{} This build has {}",
                hint.as_deref().unwrap_or("."),
                names.join(", ")
            )
        })
    }

    /// The name in results.
    pub fn name(self) -> &'static str {
        match self {
            Self::Transport(entry) => entry.name,
            Self::Rival(rival) => rival.info().name,
            Self::Added(added) => added.info.name,
            Self::Broadcast => BROADCAST.name,
        }
    }

    /// Other names that it answers to.
    pub(crate) fn aliases(self) -> &'static [&'static str] {
        match self {
            Self::Transport(entry) => entry.aliases,
            _ => &[],
        }
    }

    /// What it says about itself, or why this build lacks it.
    pub fn info(self) -> Result<Info, String> {
        match self {
            Self::Transport(entry) => entry.info().map_err(reason),
            Self::Rival(rival) => Ok(rival.info()),
            Self::Added(added) => Ok(added.info),
            Self::Broadcast if cfg!(unix) => Ok(BROADCAST),
            Self::Broadcast => Err("shm_broadcast has not been ported to this platform".into()),
        }
    }

    /// What opens its connections. A rival has none.
    pub(crate) fn opener(self) -> ipc_core::Result<&'static dyn Opener> {
        match self {
            Self::Transport(entry) => Ok(entry),
            Self::Added(added) => Ok(added),
            Self::Broadcast => Err(Error::unsupported("shm_broadcast needs --workload broadcast")),
            Self::Rival(_) => {
                Err(Error::unsupported(format_args!("{} has no connections", self.name())))
            }
        }
    }

    /// Whether it has an async form.
    pub(crate) fn has_async(self) -> bool {
        self.opener().and_then(|opener| opener.loops(Mode::Async(Wait::Block))).is_ok()
    }

    /// Whether it can carry such traffic in this mode, or why not.
    pub fn supports(self, mode: Mode, shape: Shape) -> Result<(), String> {
        let Info { name, waits, .. } = match self {
            Self::Broadcast if shape.workload == Workload::Broadcast => self.info()?,
            Self::Rival(_) | Self::Added(_) if shape.workload == Workload::Broadcast => {
                return Err(format!("{} is not measured as a broadcast", self.name()));
            }
            Self::Rival(rival) => rival.layout(mode, shape).map(|_| rival.info())?,
            _ => self.opener().and_then(|opener| opener.loops(mode)).map_err(reason)?.info,
        };
        if !waits.contains(&mode.wait()) {
            let waits: Vec<_> = waits.iter().map(|wait| wait.name()).collect();
            let (wait, waits) = (mode.wait(), waits.join(" and "));
            return Err(format!("{name} has no wait mode {wait}; it offers {waits}"));
        }
        Ok(())
    }
}

/// How to measure something that `--method` does not know, if the project can.
fn where_to_measure(name: &str) -> Option<String> {
    let rival = |name| {
        format!(
            "it is measured in rivals/, so in the repository run `cargo run --release \
             --manifest-path rivals/Cargo.toml -- --method {name}`, or `just bench-rivals`"
        )
    };
    Some(match name {
        "zeromq" | "zmq" | "0mq" => rival("zeromq"),
        "posix_mq" | "mqueue" => rival("posix_mq"),
        "grpc" => rival("grpc") + ". `just bench-programs` times whole gRPC programs",
        "tonic" | "http" | "axum" | "hyper" => {
            "whole programs are measured in rivals/, so in the repository run `just bench-programs`"
                .into()
        }
        "ping_pong" | "stream" | "json" | "broadcast" => {
            format!("use --workload {}", name.replace('_', "-"))
        }
        "topic" => "use --workload broadcast --publishers 1".into(),
        _ => return None,
    })
}

fn reason(error: Error) -> String {
    match error {
        Error::Unsupported { reason, .. } => reason,
        other => other.to_string(),
    }
}
