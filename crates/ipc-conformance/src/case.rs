//! What a case is: a function, the points of the contract that it checks, and where it applies.

use ipc_core::{AddressKind, Wait};

use crate::Subject;
use crate::rig::Rig;

pub(crate) const KB: usize = 1 << 10;
pub(crate) const MB: usize = 1 << 20;

/// The points of the delivery contract, in short. `ipc_core` has them in full.
const POINTS: [&str; 8] = [
    "messages up to the limit arrive whole, once and in order, and a longer one is TooLarge.",
    "either side may send at any time, and a full channel makes the sender wait.",
    "after a peer closes or dies, its whole messages arrive, and then Disconnected.",
    "a receive that gives up loses nothing, and a send that gives up is never delivered.",
    "an address has one live listener, connections outlive it, and nothing is left behind.",
    "a path or an abstract name is open to its owner alone, unless a group is admitted.",
    "a malformed peer gets an error, and causes no panic, hang or unbounded allocation.",
    "the library installs no signal handler, prints nothing, and leaks no descriptor or thread.",
];

/// In which wait modes a case runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pace {
    EveryWait,
    /// In one mode, which differs from case to case and from transport to transport.
    OneWait,
    /// In one that does not spin, since it has more busy threads than a small machine has cores.
    Crowded,
    /// In one that does not spin, beside the other cases, since it mostly sleeps.
    Sleepy,
}

/// What a transport must have for a case to mean anything.
#[derive(Clone, Copy)]
pub(crate) enum Needs {
    Nothing,
    Address,
    Path,
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    HostPort,
    /// A path, and another transport among the subjects that has one too.
    Rival,
    /// A wait mode that it does not offer.
    MissingWait,
    /// Calls that can be cancelled.
    Async,
    /// A promise to [give memory back](Subject::returning_memory).
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    ReturnedMemory,
    /// Memory of its own to lend, as [`Info::in_place`](ipc_core::Info::in_place) says.
    InPlace,
    /// [`Info::passes_fds`](ipc_core::Info::passes_fds).
    #[cfg_attr(not(unix), allow(dead_code))]
    Fds,
    /// An address, and a promise to [heed the options](Subject::heeding_options) for meeting there.
    MeetingOptions,
    /// A promise to heed the options, with or without an address. It marks the transports that are
    /// made of this workspace's parts, and so also deal with forks and closed standard streams.
    Bundled,
    /// An address that is a path, and a promise to heed the options.
    #[cfg_attr(any(not(target_os = "linux"), ipc_portable), allow(dead_code))]
    AbstractNames,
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
    pub(crate) const fn new(
        name: &'static str,
        run: fn(&Rig),
        points: &'static [u8],
        pace: Pace,
    ) -> Self {
        Self { name, run, points, pace, needs: Needs::Nothing, main: false }
    }

    pub(crate) const fn needs(self, needs: Needs) -> Self {
        Self { needs, ..self }
    }

    pub(crate) const fn main(self) -> Self {
        Self { main: true, ..self }
    }

    /// What a failure of this case says was promised.
    pub(crate) fn promise(&self) -> String {
        let (scope, name) = match self.name.strip_prefix("halves_") {
            Some(name) => (" by split halves", name),
            None => ("", self.name),
        };
        let point = |&point: &u8| format!("\n  Point {point}: {}", POINTS[usize::from(point) - 1]);
        let points = String::from_iter(self.points.iter().map(point));
        format!("Promise broken{scope}: {}.{points}", name.replace('_', " "))
    }

    pub(crate) fn applies_to(&self, subject: &Subject, all: &[Subject]) -> bool {
        let info = subject.info;
        let has_what_it_needs = match self.needs {
            Needs::Nothing => true,
            Needs::Address => info.address != AddressKind::None,
            Needs::Path => info.address == AddressKind::Path,
            Needs::HostPort => info.address == AddressKind::HostPort,
            Needs::Rival => info.address == AddressKind::Path && rival(subject, all).is_some(),
            Needs::ReturnedMemory => subject.returns_memory,
            Needs::Fds => info.passes_fds,
            Needs::MeetingOptions => subject.heeds_options && info.address != AddressKind::None,
            Needs::AbstractNames => subject.heeds_options && info.address == AddressKind::Path,
            Needs::Bundled => subject.heeds_options,
            Needs::InPlace => info.in_place,
            Needs::Async => subject.form == Some("async"),
            Needs::MissingWait => info.waits.len() < Wait::ALL.len(),
        };
        has_what_it_needs && (self.main || !subject.brief || crate::role::thorough())
    }
}

/// The index in `all` of another transport whose address is a path.
pub(crate) fn rival(subject: &Subject, all: &[Subject]) -> Option<usize> {
    let mut infos = all.iter().map(|other| other.info);
    infos.position(|info| info.address == AddressKind::Path && info.name != subject.info.name)
}

/// `case!(FUNCTION, [POINTS], PACE)`, named after its function. With `halves:` before the
/// function, its pairs are split, and its name starts with `halves_`.
macro_rules! case {
    (halves: $run:ident, $points:expr, $pace:ident) => {
        $crate::case::Case::new(
            concat!("halves_", stringify!($run)),
            |rig| $run(&$crate::rig::Rig { halves: true, ..rig.clone() }),
            &$points,
            $crate::case::Pace::$pace,
        )
    };
    ($run:ident, $points:expr, $pace:ident) => {
        $crate::case::Case::new(stringify!($run), $run, &$points, $crate::case::Pace::$pace)
    };
}

pub(crate) use case;
