//! Lines up the results that differ in one part of their pattern, such as the window.

use std::collections::BTreeMap;

use super::units;
use super::view::{Entry, Mode, Section, Setup};
use crate::results::Receive;

/// A part of the pattern that can have several values in a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Knob {
    Window,
    Think,
    Reply,
    Receive,
    Batch,
    Clients,
    Rate,
}

impl Knob {
    pub const ALL: [Self; 7] = [
        Self::Window,
        Self::Think,
        Self::Reply,
        Self::Receive,
        Self::Batch,
        Self::Clients,
        Self::Rate,
    ];

    /// The first word of its chart's file.
    pub fn kind(self) -> &'static str {
        match self {
            Self::Window => "window",
            Self::Think => "think",
            Self::Reply => "reply",
            Self::Receive => "receive",
            Self::Batch => "batch",
            Self::Clients => "clients",
            Self::Rate => "pace",
        }
    }

    /// As a heading. In lower case, it names an axis.
    pub fn title(self) -> &'static str {
        match self {
            Self::Window => "Requests in flight",
            Self::Think => "Mean think time",
            Self::Reply => "Reply size",
            Self::Receive => "Way to receive",
            Self::Batch => "Batch size",
            Self::Clients => "Number of clients",
            Self::Rate => "Message rate",
        }
    }

    /// Takes its value out of `setup`, as a number to sort by and a label.
    fn take(self, setup: &mut Setup, size: u64) -> (u64, String) {
        let pattern = &mut setup.pattern;
        let counted = |count: &mut u32| {
            let count = std::mem::replace(count, 1).into();
            (count, units::whole(count))
        };
        match self {
            Self::Window => counted(&mut pattern.window),
            Self::Batch => counted(&mut pattern.batch),
            Self::Clients => counted(&mut pattern.clients),
            Self::Rate => {
                let rate = setup.take_rate().unwrap_or(0.0);
                ((rate * 1e3) as u64, format!("{rate} Hz"))
            }
            Self::Think => {
                let ns = std::mem::take(&mut pattern.think_ns);
                (ns, units::exact_time(ns))
            }
            Self::Reply => {
                let bytes = pattern.reply_size.take().unwrap_or(size);
                (bytes, units::size(bytes))
            }
            Self::Receive => {
                let receive = std::mem::replace(&mut pattern.receive, Receive::Lent);
                // Doublings, which a logarithmic axis spaces evenly.
                (1 << receive as u8, receive.name().to_owned())
            }
        }
    }
}

/// One value of the knob, and what was measured with it.
#[derive(Debug)]
pub(super) struct Step<'a> {
    pub value: u64,
    pub label: String,
    pub section: &'a Section<'a>,
    pub entries: &'a [Entry<'a>],
}

/// Results that differ only in their transport and in one knob.
#[derive(Debug)]
pub(super) struct Sweep<'a> {
    pub knob: Knob,
    /// What they have in common. It holds no entries.
    pub common: Section<'a>,
    pub wait: &'a str,
    pub size: u64,
    /// At least two, by rising value.
    pub steps: Vec<Step<'a>>,
}

impl Sweep<'_> {
    /// Whether one chart shows both, which have the same knob. Against the rate, the wait mode decides
    /// as much as the transport does, so that chart has every mode.
    pub fn shares_chart_with(&self, other: &Self) -> bool {
        (self.common.setup, self.size) == (other.common.setup, other.size)
            && (self.wait == other.wait || self.knob == Knob::Rate)
    }

    /// Such as `time per request at 64 B against requests in flight`.
    pub fn title(&self, room_for_cost: bool) -> String {
        let setup = &self.common.setup;
        let unit = if self.knob == Knob::Window { "request" } else { setup.unit() };
        let figure = setup.figure(unit, room_for_cost);
        let (size, knob) = (units::size(self.size), self.knob.title().to_lowercase());
        format!("{figure} at {size} against {knob}")
    }
}

/// Every sweep of a run's `sections`: the main placement's first, then knob by knob.
pub(super) fn sweeps<'a>(sections: &'a [Section<'a>]) -> Vec<Sweep<'a>> {
    let mut found: BTreeMap<(usize, Knob, Setup, Mode, u64), Vec<Step>> = BTreeMap::new();
    for section in sections {
        for (&wait, sizes) in &section.waits {
            let timed = sizes.iter().filter(|(_, all)| all.iter().any(|e| e.time().is_some()));
            for (&size, entries) in timed {
                for knob in Knob::ALL {
                    let mut setup = section.setup;
                    let (value, label) = knob.take(&mut setup, size);
                    let steps = found.entry((section.placement, knob, setup, wait, size));
                    steps.or_default().push(Step { value, label, section, entries });
                }
            }
        }
    }
    found.retain(|_, steps| steps.len() > 1);
    let sweeps = found.into_iter().map(|((placement, knob, setup, wait, size), mut steps)| {
        steps.sort_by_key(|step| step.value);
        let common =
            Section { run: steps[0].section.run, setup, placement, waits: BTreeMap::new() };
        Sweep { knob, common, wait: wait.1, size, steps }
    });
    sweeps.collect()
}
