//! The sentences that a report opens with, worked out from the main placement's figures.

use super::units;
use super::view::{self, Entry, Mode, Section};
use crate::results::Workload;

/// From this size on, a message is called large.
const LARGE: u64 = 16 << 10;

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

/// The fastest at a size in any wait mode, set against the next in the same mode.
fn winner(section: &Section, size: u64) -> Option<String> {
    let leaders = section.waits.iter().filter_map(|(wait, sizes)| {
        let mut ranked = view::ranked(sizes.get(&size)?);
        Some((wait.1, ranked.next()?, ranked))
    });
    let (wait, (first, time), rest) = leaders.min_by(|a, b| a.1.1.total_cmp(&b.1.1))?;
    let rest: Vec<_> = rest.collect();
    let figure = match (section.setup.workload, first.per_second(), first.bytes_per_second()) {
        (Workload::Stream, _, Some(bytes)) if size >= LARGE => units::bandwidth(bytes),
        (Workload::Stream, Some(rate), _) => format!("{} messages a second", units::short(rate)),
        (Workload::Json, Some(rate), _) => format!("{} round trips a second", units::short(rate)),
        _ => format!("{} per {}", units::time(time), section.setup.unit()),
    };
    let (name, size) = (first.transport(), units::size(size));
    let conditions = section.setup.conditions(Some(wait));
    let Some((second, next_time)) = rest.first() else {
        return Some(format!("At {size}, only {name} is ranked: {figure} ({conditions})."));
    };
    let tied = rest.iter().take_while(|(other, _)| overlap(&first, other));
    let tied: Vec<_> = tied.map(|(other, _)| other.transport()).collect();
    let rival = match tied.as_slice() {
        [] => format!(
            "Next is {}, at {} the time",
            second.transport(),
            units::ratio(next_time / time)
        ),
        [only] => format!("{only} is level with it, within the noise"),
        [most @ .., last] => {
            format!("{} and {last} are level with it, within the noise", most.join(", "))
        }
    };
    Some(format!("At {size}, {name} is fastest: {figure} ({conditions}). {rival}."))
}

fn overlap(faster: &Entry, slower: &Entry) -> bool {
    faster.interval().zip(slower.interval()).is_some_and(|(fast, slow)| slow.0 <= fast.1)
}

/// The fastest in the modes that sleep.
fn frugal(section: &Section, size: u64) -> String {
    let modes = [("block", "sleeps at once"), ("adaptive", "spins briefly and sleeps when idle")];
    let sentence = |(wait, meaning)| {
        let (entry, time) =
            view::ranked(section.waits.get(&Mode::new(wait))?.get(&size)?).next()?;
        let busy = entry.cores_busy().map(units::events);
        let busy = busy.map(|cores| format!(", with {cores} cores busy under this load"));
        Some(format!(
            "With wait {wait}, which {meaning}, the best at {} is {}: {}{}.",
            units::size(size),
            entry.transport(),
            units::time(time),
            busy.unwrap_or_default(),
        ))
    };
    let sentences: Vec<_> = modes.into_iter().filter_map(sentence).collect();
    if sentences.is_empty() {
        return "Not known from this run. Add --wait block or --wait adaptive.".to_owned();
    }
    sentences.join(" ")
}
