//! The sentences that a report opens with, worked out from the main placement's figures.

use super::units;
use super::view::{self, Entry, Mode, Section};
use crate::results::Workload;

/// From this size on, a message is called large.
const LARGE: u64 = 16 << 10;

/// How many times slower a placement alone can make a transport.
const PLACEMENT_EFFECT: f64 = 4.0;

/// Topics, each with what the run found.
pub(super) fn findings(sections: &[Section]) -> Vec<(&'static str, String)> {
    // Sections sort the plainest setup first.
    let plainest = |workload| {
        let main = sections.iter().filter(|s| s.placement == 0 && s.setup.workload == workload);
        main.into_iter().find_map(|section| Some((section, size_range(section)?)))
    };
    let mut found = Vec::new();
    if let Some((section, (smallest, largest))) = plainest(Workload::PingPong) {
        let topics = match (smallest < LARGE, largest < LARGE) {
            (true, true) => ["Small messages", "Larger messages"],
            (true, false) => ["Small messages", "Large messages"],
            (false, _) => ["Large messages", "Larger messages"],
        };
        found.push((topics[0], winner(section, smallest)));
        if largest > smallest {
            found.push((topics[1], winner(section, largest)));
        }
        found.push(("Without burning a core", Some(frugal(section, smallest))));
    }
    if let Some((section, (smallest, largest))) = plainest(Workload::Stream) {
        let large = winner(section, largest).filter(|_| largest > smallest);
        let both: Vec<_> = winner(section, smallest).into_iter().chain(large).collect();
        found.push(("Streaming", Some(both.join(" "))));
    }
    if let Some((section, (smallest, _))) = plainest(Workload::Json) {
        found.push(("JSON", winner(section, smallest)));
    }
    found.into_iter().filter_map(|(topic, text)| Some((topic, text?))).collect()
}

/// The smallest and the largest size with a ranked entry.
pub(super) fn size_range(section: &Section) -> Option<(u64, u64)> {
    let all = || section.waits.values().flat_map(|sizes| sizes.values());
    let sizes = || all().filter_map(|entries| Some(view::ranked(entries).next()?.0.size()));
    sizes().min().zip(sizes().max())
}

/// The fastest at a size in any wait mode, set against the others in the same mode.
fn winner(section: &Section, size: u64) -> Option<String> {
    let leaders = section.waits.iter().filter_map(|(wait, sizes)| {
        let entries = sizes.get(&size)?;
        Some((view::ranked(entries).next()?, wait.1, entries))
    });
    let ((first, time), wait, entries) = leaders.min_by(|a, b| a.0.1.total_cmp(&b.0.1))?;
    // On a schedule, every transport has the same rate.
    let rate = first.per_second().filter(|_| !section.setup.scheduled());
    let figure = match (section.setup.workload, rate, rate.and(first.bytes_per_second())) {
        (Workload::Stream, _, Some(bytes)) if size >= LARGE => units::bandwidth(bytes),
        (Workload::Stream, Some(rate), _) => format!("{} messages a second", units::short(rate)),
        (Workload::Json, Some(rate), _) => format!("{} round trips a second", units::short(rate)),
        _ => format!("{} per {}", units::time(time), section.setup.unit()),
    };
    let (name, size) = (first.transport(), units::size(size));
    let claim = match view::ranked(entries).nth(1) {
        Some(_) => format!("{name} is fastest"),
        None => format!("only {name} is ranked"),
    };
    let conditions = section.setup.conditions(Some(wait));
    Some(format!("At {size}, {claim}: {figure} ({conditions}).{}", rivals(entries)))
}

/// How firm the first place is: sentences that each begin with a space.
fn rivals(entries: &[Entry]) -> String {
    let mut ranked = view::ranked(entries);
    let Some((first, time)) = ranked.next() else { return String::new() };
    let rest: Vec<_> = ranked.collect();
    let tied = rest.iter().map(|(other, _)| other).take_while(|other| overlap(&first, other));
    let mut text = match (names(tied), rest.first()) {
        (Some(tied), _) => format!(" Within the noise of it: {tied}."),
        (None, Some((next, slower))) => {
            format!(" Next is {}, at {} the time.", next.transport(), units::ratio(slower / time))
        }
        (None, None) => String::new(),
    };
    let contends = |other: f64| other < time * PLACEMENT_EFFECT;
    if let Some(left) =
        names(entries.iter().filter(|e| !e.matched && e.time().is_some_and(contends)))
    {
        text += &format!(" Measured only in another placement, and perhaps faster: {left}.");
    }
    text
}

fn names<'a>(entries: impl Iterator<Item = &'a Entry<'a>>) -> Option<String> {
    entries.map(|entry| entry.transport().to_owned()).reduce(|all, name| format!("{all}, {name}"))
}

fn overlap(faster: &Entry, slower: &Entry) -> bool {
    faster.interval().zip(slower.interval()).is_some_and(|(fast, slow)| slow.0 <= fast.1)
}

/// The fastest in the modes that sleep.
fn frugal(section: &Section, size: u64) -> String {
    let modes = [("block", "sleeps at once"), ("adaptive", "spins briefly and sleeps when idle")];
    let sentence = |(wait, meaning)| {
        let entries = section.waits.get(&Mode::new(wait))?.get(&size)?;
        let (entry, time) = view::ranked(entries).next()?;
        let busy = entry.cores_busy().map(units::events);
        let busy = busy.map(|cores| format!(", with {cores} cores busy under this load"));
        Some(format!(
            "With wait {wait}, which {meaning}, the best at {} is {}: {}{}.{}",
            units::size(size),
            entry.transport(),
            units::time(time),
            busy.unwrap_or_default(),
            rivals(entries),
        ))
    };
    let sentences: Vec<_> = modes.into_iter().filter_map(sentence).collect();
    if sentences.is_empty() {
        return "Not known from this run. Add --wait block or --wait adaptive.".to_owned();
    }
    sentences.join(" ")
}
