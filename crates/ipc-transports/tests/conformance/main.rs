//! Runs the conformance suite over every transport in this build.
//!
//! | Test | What talks |
//! |---|---|
//! | `NAME::WAIT::CASE` | the transport's own type |
//! | `NAME::any::CASE` | `AnyTransport`, opened by name |
//! | `NAME::async::CASE` | the async form |
//! | `NAME::mixed::CASE` | the async form with the blocking one |

mod waivers;

use std::ffi::OsStr;
use std::process::{Command, ExitCode};

use ipc_transport_conformance::{Openers, Subject};
use ipc_transports::registry::{self, AsyncVisitor, Entry, Visitor};
use ipc_transports::{AnyListener, AnyTransport, AsyncTransport, Child, Endpoint, Options};
use ipc_transports::{Result, Transport};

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

struct ByName(&'static str);

impl Openers for ByName {
    type Transport = AnyTransport;

    fn listen(&self, address: &OsStr, options: &Options) -> Result<AnyListener> {
        ipc_transports::listen(&Endpoint::new(self.0, address).to_string(), options)
    }

    fn connect(&self, address: &OsStr, options: &Options) -> Result<AnyTransport> {
        ipc_transports::connect(&Endpoint::new(self.0, address).to_string(), options)
    }

    fn spawn(&self, command: &mut Command, options: &Options) -> Result<(Child, AnyTransport)> {
        ipc_transports::spawn(self.0, command, options)
    }
}

/// Every form of one transport, or an error if this build lacks it.
fn forms(entry: &Entry) -> Result<Vec<Subject>> {
    let any = Subject::opened_by(entry.info()?, "any", ByName(entry.name));
    let any = if entry.visits_another_form { any } else { any.briefly() };
    let mut forms = vec![entry.visit(ToSubject)?, any];
    if let Ok(asynchronous) = entry.visit_async(ToSubject) {
        forms.push(asynchronous);
        forms.push(entry.visit_async(ToSubject)?.against(entry.visit(ToSubject)?).briefly());
    }
    Ok(forms)
}

fn main() -> ExitCode {
    let subjects = registry::entries().iter().flat_map(forms).flatten();
    ipc_transport_conformance::run(subjects.map(|subject| subject.waive(waivers::WAIVERS)))
}
