//! What a reader must know about a run before trusting its figures.

use super::units::{self, countable};
use super::view::{self, UNMATCHED};
use crate::results::{Machine, Pinning};
use crate::results::{Results, Status};

/// Two floors further apart than this are different placements.
const SAME_FLOOR: f64 = 1.35;

/// A spread past this is worth a warning.
const LOOSE: f64 = 0.25;

pub(crate) fn same_floor(a: f64, b: f64) -> bool {
    a.max(b) <= a.min(b) * SAME_FLOOR
}

fn joined(parts: impl IntoIterator<Item = Option<String>>, between: &str) -> Option<String> {
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    (!parts.is_empty()).then(|| parts.join(between))
}

fn system(machine: &Machine) -> Option<String> {
    joined([machine.os.clone(), machine.kernel.clone(), machine.arch.clone()], " ")
}

fn cores(machine: &Machine) -> Option<String> {
    joined(machine.cores.iter().map(|core| Some(core.to_string())), ",")
}

fn quota(machine: &Machine) -> Option<String> {
    countable(machine.cpu_quota).map(|cores| format!("{} cores", units::number(cores)))
}

/// The run in one line.
pub(super) fn headline(run: &Results) -> String {
    let machine = &run.machine;
    let parts = [
        run.run.label.clone(),
        machine.cpu.clone(),
        cores(machine).map(|cores| format!("cores {cores}")),
        system(machine),
        machine.profile.as_ref().map(|profile| format!("{profile} build")),
        run.run.started.clone(),
    ];
    joined(parts, " · ").unwrap_or_else(|| "Unknown machine".to_owned())
}

/// A short name for each run.
pub(super) fn labels(runs: &[Results]) -> Vec<String> {
    let mixed = runs.iter().any(|run| run.machine.profile != runs[0].machine.profile);
    let is_unique = |label: &String| {
        runs.iter().filter(|run| run.run.label.as_ref() == Some(label)).count() == 1
    };
    let label = |(index, run): (usize, &Results)| match (&run.run.label, &run.machine.profile) {
        (Some(label), _) if is_unique(label) => label.clone(),
        (Some(label), _) => format!("Run {} ({label})", index + 1),
        (None, Some(profile)) if mixed => format!("Run {} ({profile})", index + 1),
        (None, _) => format!("Run {}", index + 1),
    };
    runs.iter().enumerate().map(label).collect()
}

/// What limits the figures, a sentence or two each.
pub(super) fn caveats(run: &Results) -> Vec<String> {
    let machine = &run.machine;
    let fixed = [
        (run.results.is_empty(), "This run holds no results."),
        (
            machine.is_debug(),
            "This is a debug build, which can be many times slower. Measure with --release.",
        ),
        (run.run.interrupted, "The run was interrupted: results are missing or have few rounds."),
        (machine.shared_cpu, "Processes shared a CPU, so the times include taking turns on it."),
        (
            machine.siblings == Some(true),
            "Producer and consumer ran on two threads of one core, and shared its caches.",
        ),
        (
            machine.pinning == Some(Pinning::Hint),
            "Pinning is only a hint on this system: the processes may have moved between cores.",
        ),
        (machine.pinning == Some(Pinning::None), "The processes were not pinned to cores."),
        (
            run.results.iter().any(|row| row.config.external),
            "The consumer was started separately, so its machine and its core are not known.",
        ),
    ];
    let mut caveats: Vec<_> =
        fixed.into_iter().filter(|(holds, _)| *holds).map(|(_, text)| text.to_owned()).collect();

    if let Some(periods @ 1..) = run.run.throttled_periods {
        caveats.push(format!(
            "The run was throttled: its CPU quota{} ran out in {}, so the times include being \
             stopped. Raise the quota, or use --wait block.",
            quota(machine).map(|quota| format!(" of {quota}")).unwrap_or_default(),
            units::counted(periods, "period")
        ));
    }
    let failed = run.results.iter().filter(|row| row.status == Status::Failed).count();
    if failed > 0 {
        let failed = units::counted(failed as u64, "measurement");
        caveats.push(format!("{failed} failed. The tables give the reason."));
    }
    let spreads = run.results.iter().filter_map(|row| view::Entry::main(row).spread());
    let loose = spreads.filter(|&spread| spread > LOOSE).count();
    if loose > 0 {
        caveats.push(format!(
            "The confidence interval is wider than ±{} for {}. A quieter machine or a longer \
             --duration narrows it.",
            units::percent(LOOSE),
            units::counted(loose as u64, "result")
        ));
    }
    if let (2.., Some(floors)) = (run.run.placements.len(), placements(run)) {
        caveats.push(format!(
            "The distance between the cores changed. A cache line's round trip took \
             {floors}. Only the first is ranked."
        ));
    }
    let unmatched = run.results.iter().filter(|row| row.unmatched).count();
    if unmatched > 0 {
        let unmatched = units::counted(unmatched as u64, "result");
        caveats.push(format!(
            "{UNMATCHED} marks {unmatched} measured only at another distance between the cores. A longer \
             --duration makes that rarer."
        ));
    }
    caveats.extend(run.run.warnings.iter().cloned());
    caveats
}

fn placements(run: &Results) -> Option<String> {
    let total: f64 = run.run.placements.iter().map(|placement| placement.rounds as f64).sum();
    let each = run.run.placements.iter().enumerate().map(|(index, placement)| {
        let share = units::percent(placement.rounds as f64 / total.max(1.0));
        Some(format!("{} in {share} of the rounds", units::time(view::floor(run, index)?)))
    });
    joined(each, ", ")
}

/// The machine, the build and the clock, as names and values. What is unknown is left out.
pub(super) fn facts(run: &Results) -> Vec<(&'static str, String)> {
    let clock = run.run.clock.as_ref().and_then(|clock| {
        let step =
            countable(clock.resolution_ns).map(|ns| format!("resolution {}", units::time(ns)));
        let cost = countable(clock.cost_ns).map(|ns| format!("{} a reading", units::time(ns)));
        joined([Some(clock.source.clone()), step, cost], ", ")
    });
    let of_run = [
        ("Clock", clock),
        ("Distance between cores", placements(run)),
        ("ipc-bench", run.run.version.clone()),
        ("Command", run.run.command.clone()),
        ("Started", run.run.started.clone()),
    ];
    let all = machine_facts(&run.machine).into_iter().chain(of_run);
    all.filter_map(|(name, value)| Some((name, value?))).collect()
}

fn machine_facts(machine: &Machine) -> [(&'static str, Option<String>); 11] {
    let caches =
        machine.caches.iter().map(|c| Some(format!("{} {}", c.name, units::size(c.bytes))));
    let relation = match (machine.shared_cpu, machine.siblings) {
        (true, _) => Some("shared"),
        (_, Some(true)) => Some("threads of one core"),
        (_, Some(false)) => Some("separate cores"),
        (_, None) => None,
    };
    let pinning = machine.pinning.map(|pinning| match pinning {
        Pinning::Strict => "pinned",
        Pinning::Hint => "pinning is a hint",
        Pinning::None => "not pinned",
    });
    let used = [cores(machine), relation.map(str::to_owned), pinning.map(str::to_owned)];
    let buffers = [(machine.max_send_buffer, "send"), (machine.max_receive_buffer, "receive")]
        .map(|(bytes, way)| Some(format!("{} to {way}", units::size(bytes?))));
    [
        ("CPU", machine.cpu.clone()),
        ("Logical CPUs", machine.logical_cpus.map(|count| count.to_string())),
        ("Caches", joined(caches, ", ")),
        ("Cores used", joined(used, "; ")),
        ("CPU quota", quota(machine)),
        ("System", system(machine)),
        ("Hypervisor", machine.hypervisor.clone()),
        ("Governor", machine.governor.clone()),
        ("Socket buffer limits", joined(buffers, ", ")),
        ("Compiler", machine.compiler.clone()),
        ("Profile", machine.profile.clone()),
    ]
}

/// How the machines, builds and main placements of two runs differ, a sentence each.
pub(crate) fn differences(a: &Results, b: &Results) -> Vec<String> {
    let facts = machine_facts(&a.machine).into_iter().zip(machine_facts(&b.machine));
    let mut found: Vec<_> = facts
        .filter(|(a, b)| a != b)
        .map(|((name, a), (_, b))| {
            let [a, b] = [a, b].map(|value| value.unwrap_or_else(|| "unknown".to_owned()));
            let what = if matches!(name, "Compiler" | "Profile") { "builds" } else { "machines" };
            format!("The {what} differ. {name}: {a} against {b}.")
        })
        .collect();
    let floors = view::floor(a, 0).zip(view::floor(b, 0));
    if let Some((a, b)) = floors.filter(|(a, b)| !same_floor(*a, *b)) {
        let (a, b) = (units::time(a), units::time(b));
        found.push(format!("The distance between the cores differs: a cache line's round trip took {a} against {b}."));
    }
    found
}

/// How each later run differs from the first.
pub(super) fn across_runs(runs: &[Results]) -> Vec<String> {
    let labels = &labels(runs);
    let later = runs.iter().zip(labels).skip(1);
    later
        .flat_map(|(run, label)| {
            let found = differences(&runs[0], run).into_iter();
            found.map(move |sentence| format!("{} and {label}. {sentence}", labels[0]))
        })
        .collect()
}
