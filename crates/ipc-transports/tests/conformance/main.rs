//! Runs the conformance suite over every transport in this build.
//!
//! | Test | What talks |
//! |---|---|
//! | `NAME::WAIT::CASE` | the transport's own type |
//! | `NAME::any::CASE` | `AnyTransport`, opened by name |
//! | `NAME::wait_set::CASE` | the same, with a `WaitSet` doing the waiting |
//! | `NAME::async::CASE` | the async form |
//! | `NAME::mixed::CASE` | the async form with the blocking one |

mod by_name;
#[cfg(unix)]
mod in_wait_set;
mod waivers;

use std::process::ExitCode;

use ipc_transport_conformance::Subject;
use ipc_transports::registry::{self, AsyncVisitor, Entry, Visitor};
use ipc_transports::{AsyncTransport, Result, Transport};

use self::by_name::ByName;

/// Waiting is the same code for every transport, so one of each kind gets all the cases in a wait
/// set and under tokio. The others get the main ones.
const IN_FULL: [&str; 3] = ["shm_ring", "unix_stream", "tcp_nodelay"];

struct ToSubject;

impl Visitor for ToSubject {
    type Output = Subject;

    fn visit<T: Transport + 'static>(self) -> Subject {
        Subject::of::<T>()
    }
}

impl AsyncVisitor for ToSubject {
    type Output = Subject;

    fn visit<T: AsyncTransport>(self) -> Subject {
        Subject::of_async::<T>()
    }
}

/// Every form of one transport, or an error if this build lacks it.
fn forms(entry: &Entry) -> Result<Vec<Subject>> {
    let any = Subject::opened_by(entry.info()?, "any", ByName(entry.name));
    let any = if entry.visits_another_form { any } else { any.briefly() };
    let mut forms = vec![entry.visit(ToSubject)?, any];
    let in_full = IN_FULL.contains(&entry.name);
    #[cfg(unix)]
    let sized = |subject: Subject| if in_full { subject } else { subject.briefly() };
    assert_eq!(entry.visit_async(ToSubject).is_ok(), entry.info()?.pollable, "{}", entry.name);
    #[cfg(unix)]
    if entry.info()?.pollable {
        let in_sets = in_wait_set::InSets(ByName(entry.name));
        forms.push(sized(Subject::opened_by(entry.info()?, "wait_set", in_sets)));
        forms.push(sized(entry.visit_async(ToSubject)?));
    }
    if in_full && entry.info()?.pollable {
        forms.push(entry.visit_async(ToSubject)?.against(entry.visit(ToSubject)?).briefly());
    }
    // The system layer of macOS cannot give back pages of shared memory.
    if entry.name != "shm_ring" || cfg!(all(target_os = "linux", not(ipc_portable))) {
        forms = Vec::from_iter(forms.into_iter().map(Subject::returning_memory));
    }
    Ok(forms)
}

fn main() -> ExitCode {
    let subjects = registry::entries().iter().flat_map(forms).flatten();
    let subjects = Vec::from_iter(subjects.map(Subject::heeding_options));
    if cfg!(all(feature = "all", target_os = "linux")) {
        for waiver in waivers::WAIVERS {
            let is_needed = subjects.iter().any(|subject| waiver.applies_to(subject));
            assert!(is_needed, "no transport needs {waiver:?}; remove it");
        }
    }
    ipc_transport_conformance::run(
        subjects.into_iter().map(|subject| subject.waive(waivers::WAIVERS)),
    )
}
