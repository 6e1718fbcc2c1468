//! The answer of a run: the fastest and the cheapest for each load, in the main placement.

use super::table::{Line, Table};
use super::units::{self, countable};
use super::view::{self, Entry, Section};

/// How many times slower a placement alone can make a transport.
const PLACEMENT_EFFECT: f64 = 4.0;
/// Fewer cores than this are clearly not one that spins.
const FEW_CORES: f64 = 0.5;

/// A table for each workload, with a line for each size and pattern.
pub(super) fn answers(sections: &[Section]) -> Vec<Table> {
    let main: Vec<_> = sections.iter().filter(|section| section.placement == 0).collect();
    let workloads = main.chunk_by(|a, b| a.setup.workload == b.setup.workload);
    let is_paced = main.iter().any(|section| section.setup.scheduled());
    let answers = workloads.map(|sections| answer(sections, is_paced));
    answers.filter(|table| !table.lines.is_empty()).collect()
}

/// What was measured with one size and setup, in any wait mode.
struct Load<'a> {
    /// The size, and the conditions that other loads of the table do not share.
    name: String,
    scheduled: bool,
    /// The fastest first.
    entries: Vec<Entry<'a>>,
}

/// `sections` have one workload, and there is at least one. The run `is_paced` if any of it has a rate.
fn answer(sections: &[&Section], is_paced: bool) -> Table {
    let setup = sections[0].setup;
    let mut waits: Vec<_> = sections.iter().flat_map(|section| section.waits.keys()).collect();
    waits.dedup();
    let only_wait = Some(waits[0].1).filter(|_| waits.len() == 1);
    let mut shared = setup.each_condition(only_wait);
    shared.retain(|one| sections.iter().all(|s| s.setup.each_condition(only_wait).contains(one)));
    let loads: Vec<_> = sections.iter().flat_map(|section| loads(section, &shared)).collect();

    let name = |entry: &Entry| match only_wait {
        Some(_) => entry.transport().to_owned(),
        None => format!("{} ({})", entry.transport(), entry.row.config.wait),
    };
    let is_windowed = sections.iter().any(|section| section.setup.pattern.window > 1);
    let unit = if is_windowed { "request" } else { setup.unit() };
    let columns = ["fastest", "time", "cores busy", "next", "cheapest in CPU", "CPU", "its time"];
    let mut notes: Vec<_> = loads.iter().filter_map(|load| load.frugal(name)).collect();
    notes.extend(contenders(&loads));
    if !setup.workload.is_one_way() && !is_paced {
        notes.push(
            "Requests went back to back. --rate shows the time and the cores busy at your own pace.".into(),
        );
    }
    Table {
        title: format!("{}, the best per {unit}: {}", setup.name(), shared.join(", ")),
        first_column: Some("size"),
        columns: columns.map(str::to_owned).into(),
        lines: loads.iter().map(|load| load.line(name)).collect(),
        notes,
    }
}

fn loads<'a>(section: &Section<'a>, shared: &[String]) -> Vec<Load<'a>> {
    let all = section.waits.values().flat_map(|sizes| sizes.values().flatten());
    let mut timed: Vec<_> = all.filter_map(|entry| Some((*entry, entry.time()?))).collect();
    timed.sort_by(|a, b| a.0.size().cmp(&b.0.size()).then(a.1.total_cmp(&b.1)));
    let mut own = section.setup.each_condition(None);
    own.retain(|condition| !shared.contains(condition));
    let load = |timed: &[(Entry<'a>, f64)]| Load {
        name: [&[units::size(timed[0].0.size())], &own[..]].concat().join(", "),
        scheduled: section.setup.scheduled(),
        entries: timed.iter().map(|&(entry, _)| entry).collect(),
    };
    timed.chunk_by(|a, b| a.0.size() == b.0.size()).map(load).collect()
}

impl Load<'_> {
    fn line(&self, name: impl Fn(&Entry) -> String) -> Line {
        let ranked = || view::ranked(&self.entries);
        let fastest = ranked().next();
        let next = fastest.and_then(|(first, time)| {
            let (next, slower) =
                ranked().find(|(other, _)| other.transport() != first.transport())?;
            let lag =
                if overlap(&first, &next) { "tie".into() } else { units::ratio(slower / time) };
            Some(format!("{}, {lag}", name(&next)))
        });
        let costs = ranked().filter_map(|(e, time)| Some((e, countable(e.figures.cpu_ns)?, time)));
        let cheapest = costs.min_by(|a, b| a.1.total_cmp(&b.1));
        let all_fell_behind = self.entries.iter().all(Entry::fell_behind);
        let nobody = all_fell_behind.then(|| "none held the rate".to_owned());
        let cells = [
            fastest.map(|(entry, _)| name(&entry)).or(nobody),
            fastest.map(|(_, time)| units::time(time)),
            fastest.and_then(|(entry, _)| entry.cores_busy()).map(units::events),
            next,
            cheapest.map(|(entry, ..)| name(&entry)),
            cheapest.map(|(_, cpu, _)| units::time(cpu)),
            cheapest.map(|(.., time)| units::time(time)),
        ];
        Line { name: self.name.clone(), cells: cells.map(Into::into).into() }
    }

    /// On a schedule, the fastest that leaves the cores mostly idle, unless that is the fastest of all.
    fn frugal(&self, name: impl Fn(&Entry) -> String) -> Option<String> {
        let ranked = view::ranked(&self.entries).filter(|_| self.scheduled);
        let mut costed =
            ranked.filter_map(|(entry, time)| Some((entry, time, entry.cores_busy()?)));
        costed.next().filter(|&(.., cores)| cores >= FEW_CORES)?;
        let (entry, time, cores) = costed.find(|&(.., cores)| cores < FEW_CORES)?;
        Some(format!(
            "At {}, the fastest with less than half a core busy is {}: {}, with {} cores busy.",
            self.name,
            name(&entry),
            units::time(time),
            units::events(cores)
        ))
    }
}

fn overlap(faster: &Entry, slower: &Entry) -> bool {
    faster.interval().zip(slower.interval()).is_some_and(|(fast, slow)| slow.0 <= fast.1)
}

/// Names those that missed the main placement and might have won in it.
fn contenders(loads: &[Load]) -> Option<String> {
    let mut names = Vec::new();
    for load in loads {
        let best = view::ranked(&load.entries).next().map_or(f64::INFINITY, |(_, time)| time);
        let contends =
            |entry: &&Entry| !entry.matched && entry.time() < Some(best * PLACEMENT_EFFECT);
        names.extend(load.entries.iter().filter(contends).map(Entry::transport));
    }
    names.sort_unstable();
    names.dedup();
    let names = (!names.is_empty()).then(|| names.join(", "))?;
    Some(format!(
        "At some size, measured only at another distance between the cores, and perhaps faster: {names}."
    ))
}
