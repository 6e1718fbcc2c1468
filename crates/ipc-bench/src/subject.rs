//! What can be measured: the transports of the registry, and the rival.

use ipc_consumer::control::Mode;
use ipc_consumer::traffic::Shape;
use ipc_core::{AsyncTransport, Info};
use ipc_transports::registry::{self, AsyncVisitor, Entry};

use crate::rival;

/// A row's worth of the comparison.
#[derive(Clone, Copy, Debug)]
pub enum Subject {
    /// A transport, which this build may lack.
    Transport(&'static Entry),
    /// shaq's queue.
    Rival,
}

impl PartialEq for Subject {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Subject {
    /// Every subject, whether or not this build has it.
    pub fn all() -> impl Iterator<Item = Self> {
        registry::entries().iter().map(Self::Transport).chain([Self::Rival])
    }

    /// The subjects that this build has.
    pub fn available() -> impl Iterator<Item = Self> {
        Self::all().filter(|subject| subject.info().is_ok())
    }

    /// The subject with this name or alias. The error suggests the nearest name.
    pub fn find(name: &str) -> Result<Self, String> {
        let wanted = name.trim().to_ascii_lowercase();
        if wanted == rival::INFO.name {
            return Ok(Self::Rival);
        }
        registry::find(name).map(Self::Transport).map_err(|_| {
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
            Self::Rival => rival::INFO.name,
        }
    }

    /// Other names that it answers to.
    pub(crate) fn aliases(self) -> &'static [&'static str] {
        match self {
            Self::Transport(entry) => entry.aliases,
            Self::Rival => &[],
        }
    }

    /// What it says about itself, or why this build lacks it.
    pub fn info(self) -> Result<Info, String> {
        match self {
            Self::Transport(entry) => entry.info().map_err(|error| match error {
                ipc_core::Error::Unsupported { reason, .. } => reason,
                other => other.to_string(),
            }),
            Self::Rival => Ok(rival::INFO),
        }
    }

    /// Whether it has an async form.
    pub(crate) fn has_async(self) -> bool {
        struct Exists;
        impl AsyncVisitor for Exists {
            type Output = ();
            fn visit<T: AsyncTransport>(self) {}
        }
        matches!(self, Self::Transport(entry) if entry.visit_async(Exists).is_ok())
    }

    /// Whether it can carry such traffic in this mode, or why not.
    pub fn supports(self, mode: Mode, shape: Shape) -> Result<(), String> {
        let Info { name, waits, .. } = self.info()?;
        match mode {
            Mode::Async if !self.has_async() => Err(format!("{name} has no async form")),
            Mode::Blocking(wait) if !waits.contains(&wait) => {
                let waits: Vec<_> = waits.iter().map(|wait| wait.name()).collect();
                Err(format!("{name} has no wait mode {wait}; it offers {}", waits.join(" and ")))
            }
            _ if self == Self::Rival => rival::Layout::of(shape).map(drop),
            _ => Ok(()),
        }
    }
}
