//! Turns subjects and cases into tests.

use std::num::NonZero;
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use ipc_core::Wait;
use libtest_mimic::{Arguments, Completion, Failed, Trial};

use crate::case::{Case, Pace};
use crate::cases;
use crate::isolate::{self, Outcome};
use crate::rig::Rig;
use crate::role::{self, Role, Task};
use crate::slots::Slots;
use crate::{Subject, servant, sys};

/// Checks each of `subjects`, as the `main` of a test with `harness = false`.
///
/// The program is started again for every case and peer, so it must come to this call each time,
/// with the same subjects and without printing.
///
/// # Panics
///
/// If a [`Waiver`](crate::Waiver) names a case that does not check its point.
pub fn run(subjects: impl IntoIterator<Item = Subject>) -> ExitCode {
    let subjects = take_part(subjects, |_, task| unreachable!("the suite never sets {task:?}"));
    subjects.iter().for_each(check_waivers);
    let mut arguments = Arguments::from_args();
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    // Cases that mostly sleep take a thread but no slot, and so overlap with the rest.
    let slots = &*Box::leak(Box::new(Slots::new(arguments.test_threads.unwrap_or(cores + 1))));
    arguments.test_threads.get_or_insert(cores + 8);

    let mut trials = Vec::new();
    for (index, subject) in subjects.iter().enumerate() {
        for (turn, case) in cases::all().enumerate() {
            if !case.applies_to(subject, subjects) {
                continue;
            }
            for wait in waits(subject, case, turn) {
                let form = subject.form.unwrap_or(wait.name());
                let name = format!("{}::{form}::{}", subject.info.name, case.name);
                trials.push(Trial::ignorable_test(name, move || {
                    if let Some(excuse) = subject.excuse(case.name) {
                        return Ok(Completion::ignored_with(excuse));
                    }
                    let _slot = (case.pace != Pace::Sleepy).then(|| slots.take());
                    judge(index, case, wait)
                }));
            }
        }
    }
    libtest_mimic::run(&arguments, trials).exit_code()
}

fn check_waivers(subject: &Subject) {
    for (point, name) in subject.waived() {
        // Some cases exist on some platforms only, but all of them do on Linux.
        let fits = cases::find(name)
            .map_or(!cfg!(target_os = "linux"), |case| case.points.contains(&point));
        assert!(fits, "no case called {name} checks point {point}; correct the waiver");
    }
}

/// In a copy of the program, plays its role and exits. In the original, returns the subjects.
/// `soak` carries out the tasks that are neither a case nor a peer.
pub(crate) fn take_part(
    subjects: impl IntoIterator<Item = Subject>,
    soak: fn(&Rig, &Task),
) -> &'static [Subject] {
    let subjects = &*Vec::from_iter(subjects).leak();
    let Some(role) = Role::received() else { return subjects };
    if !role.outlives_parent {
        sys::die_with_parent();
    }
    match &role.task {
        Task::Case(name) => (cases::find(name).expect("a case").run)(&Rig::new(subjects, &role)),
        Task::Peer { control, first } => {
            servant::serve(subjects[role.subject].far(), &role.setup, control, first.as_ref());
        }
        task => soak(&Rig::new(subjects, &role), task),
    }
    std::process::exit(0)
}

/// The wait modes in which `case` runs. Those that run in one take the modes in turn, starting
/// from one that depends on the transport's name alone.
fn waits(subject: &Subject, case: &Case, turn: usize) -> Vec<Wait> {
    let mut waits = subject.info.waits.to_vec();
    if subject.form.is_none() && (case.pace == Pace::EveryWait || role::thorough()) {
        return waits;
    }
    if matches!(case.pace, Pace::Crowded | Pace::Sleepy) && waits.len() > 1 {
        waits.retain(|&wait| wait != Wait::Spin);
    }
    let start: usize = subject.info.name.bytes().map(usize::from).sum();
    let shift = role::setting("IPC_CONFORMANCE_SEED").unwrap_or(0) as usize % waits.len();
    vec![waits[(start + turn + shift) % waits.len()]]
}

fn judge(subject: usize, case: &Case, wait: Wait) -> Result<Completion, Failed> {
    let limit = Duration::from_secs(role::setting("IPC_CONFORMANCE_DEADLINE").unwrap_or(120));
    let Outcome { status, output } =
        isolate::run(subject, wait, Task::Case(case.name.into()), limit)?;
    let fault = match status {
        Some(status) if status.code() == Some(isolate::SKIPPED) => {
            return Ok(Completion::ignored_with(output.trim()));
        }
        Some(status) if status.success() && output.is_empty() => return Ok(Completion::Completed),
        Some(status) if status.success() => "printed something, against point 8".into(),
        Some(status) => format!("ended with {status}"),
        None => format!("was still running after {limit:?}"),
    };
    Err(format!("{}\nWith wait mode {wait}, the case {fault}:\n{output}", case.promise()).into())
}
