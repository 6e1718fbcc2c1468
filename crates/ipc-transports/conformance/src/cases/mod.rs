//! The cases. Each is a function that panics if the contract is broken.

#[cfg(unix)]
mod access;
mod addresses;
mod child;
#[cfg(target_os = "linux")]
mod containers;
mod delivery;
mod endings;
mod flow;
pub(crate) mod halves;
pub(crate) mod kills;
#[cfg(unix)]
mod manners;
pub(crate) mod model;
pub(crate) mod residue;
#[cfg(unix)]
mod resources;
mod strangers;
mod timeouts;

use ipc_core::{AddressKind, Wait};

use crate::Subject;
use crate::rig::Rig;

const KB: usize = 1 << 10;
const MB: usize = 1 << 20;

/// In which wait modes a case runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pace {
    EveryWait,
    /// In one, which differs from case to case and from transport to transport.
    OneWait,
    /// In one that does not spin, since it has more busy threads than a small machine has cores.
    Crowded,
    /// In one that does not spin, beside the other cases, since it mostly sleeps.
    Sleepy,
}

/// What a transport must have for a case to mean anything.
#[derive(Clone, Copy)]
enum Needs {
    Nothing,
    Address,
    Path,
    /// A path, and another transport among the subjects that has one too.
    Rival,
    /// A wait mode that it does not offer.
    MissingWait,
}

pub(crate) struct Case {
    pub(crate) name: &'static str,
    pub(crate) run: fn(&Rig),
    /// The points of the contract that it checks.
    pub(crate) points: &'static [u8],
    pub(crate) pace: Pace,
    needs: Needs,
    /// Whether it is among the few that run for a [brief](Subject::briefly) subject.
    main: bool,
}

impl Case {
    const fn new(name: &'static str, run: fn(&Rig), points: &'static [u8], pace: Pace) -> Self {
        Self { name, run, points, pace, needs: Needs::Nothing, main: false }
    }

    const fn needs(self, needs: Needs) -> Self {
        Self { needs, ..self }
    }

    const fn main(self) -> Self {
        Self { main: true, ..self }
    }

    pub(crate) fn applies_to(&self, subject: &Subject, all: &[Subject]) -> bool {
        let info = subject.info;
        let has_what_it_needs = match self.needs {
            Needs::Nothing => true,
            Needs::Address => info.address != AddressKind::None,
            Needs::Path => info.address == AddressKind::Path,
            Needs::Rival => info.address == AddressKind::Path && rival(subject, all).is_some(),
            Needs::MissingWait => info.waits.len() < Wait::ALL.len(),
        };
        has_what_it_needs && (self.main || !subject.brief)
    }
}

/// The place of another transport whose address is a path.
fn rival(subject: &Subject, all: &[Subject]) -> Option<usize> {
    let mut infos = all.iter().map(|other| other.info);
    infos.position(|info| info.address == AddressKind::Path && info.name != subject.info.name)
}

/// `case!(FUNCTION, [POINTS], PACE)`, named after its function.
macro_rules! case {
    ($run:ident, $points:expr, $pace:ident) => {
        $crate::cases::Case::new(stringify!($run), $run, &$points, $crate::cases::Pace::$pace)
    };
}

use case;

const GROUPS: &[&[Case]] = &[
    delivery::CASES,
    flow::CASES,
    endings::CASES,
    kills::CASES,
    timeouts::CASES,
    model::CASES,
    addresses::CASES,
    residue::CASES,
    strangers::CASES,
    halves::CASES,
    child::CASES,
    #[cfg(unix)]
    access::CASES,
    #[cfg(unix)]
    manners::CASES,
    #[cfg(unix)]
    resources::CASES,
    #[cfg(target_os = "linux")]
    containers::CASES,
];

pub(crate) fn all() -> impl Iterator<Item = &'static Case> {
    GROUPS.iter().copied().flatten()
}

pub(crate) fn find(name: &str) -> Option<&'static Case> {
    all().find(|case| case.name == name)
}
