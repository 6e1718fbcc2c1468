//! A consumer that the user starts, and the producer's way to reach it.
//!
//! A listener's form is fixed when it starts listening, and only the producer knows which is
//! wanted. So the producer names it in its greeting, and a consumer in another form listens again.

use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use ipc_core::{Deadline, Endpoint, Error, Wait};
use ipc_transports::registry::{self, Entry};

use crate::control::{Control, Form, Mode, VERSION};
use crate::open::Opener;
use crate::serve::give_up;
use crate::way::{Accepting, Way};
use crate::wire::Wire;
use crate::{Fault, serve};

/// How long one side waits for the other to greet it, or to come back.
const PATIENCE: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(10);
const ANOTHER_BUILD: &str =
    "ipc-consumer is of another build than ipc-bench; rebuild it from the same source";

/// Refuses `--certificates` for a transport that would ignore it, and so seem to use TLS.
pub fn check_certificates(endpoint: &Endpoint, folder: Option<&Path>) -> Result<(), String> {
    match registry::find(endpoint.transport()) {
        Ok(Entry { name, .. }) if folder.is_some() && *name != "quic" => {
            Err(format!("--certificates is for quic, and {name} takes none; leave it out"))
        }
        _ => Ok(()),
    }
}

/// Listens at `endpoint`, tells `listening` where, and serves one producer until it is done.
pub fn serve_producer(
    endpoint: &Endpoint,
    certificates: Option<&Path>,
    listening: impl FnOnce(&Endpoint),
) -> Result<(), Fault> {
    let entry = registry::find(endpoint.transport())?;
    let waits = entry.info()?.waits;
    let first = waits.iter().find(|&&wait| wait == Wait::default()).or(waits.first());
    let mut form = Form::plain(Mode::Blocking(first.copied().unwrap_or_default()));
    let (mut address, mut deadline) = (endpoint.address().to_owned(), Deadline::NEVER);
    let mut listening = Some(listening);
    loop {
        let asked = address.clone();
        let mut note_address = |bound: &Endpoint| {
            bound.address().clone_into(&mut address);
            if let Some(tell) = listening.take() {
                tell(bound);
            }
            Ok(())
        };
        let way =
            Way::Accept(Accepting { address: &asked, deadline, listening: &mut note_address });
        let mut wire = match entry.open(form, way, certificates) {
            // The connection that just ended may hold the address for a moment longer.
            Err(Error::AddrInUse { .. }) if deadline.remaining().is_some_and(|t| t > RETRY) => {
                thread::sleep(RETRY);
                continue;
            }
            outcome => outcome?,
        };
        let (wanted, more) =
            receive_hello(&mut *wire).map_err(|fault| give_up(&mut *wire, fault))?;
        if wanted == form {
            Control::Welcome { debug: cfg!(debug_assertions) }.send(&mut *wire)?;
            serve(&mut *wire, || true)?;
            if !more {
                return Ok(());
            }
        } else {
            Control::CallAgain.send(&mut *wire)?;
            form = wanted;
        }
        deadline = Deadline::after(2 * PATIENCE);
    }
}

fn receive_hello(wire: &mut dyn Wire) -> Result<(Form, bool), Fault> {
    match receive_greeting(wire)? {
        Control::Hello { version: VERSION, form, more } => Ok((form, more)),
        _ => Err(Fault::Wrong(ANOTHER_BUILD.into())),
    }
}

/// A peer's first message. Only a peer of another build refuses our greeting, or sends one that we
/// cannot read.
fn receive_greeting(wire: &mut dyn Wire) -> Result<Control, Fault> {
    Control::receive(wire, Deadline::after(PATIENCE)).map_err(|fault| match fault {
        Fault::Transport(_) => fault,
        _ => Fault::Wrong(ANOTHER_BUILD.into()),
    })
}

/// One connection of a producer to a consumer that listens.
#[derive(Clone, Debug)]
pub struct Call {
    /// Where the consumer listens.
    pub endpoint: Endpoint,
    /// The folder with the certificate to verify it by, for QUIC.
    pub certificates: Option<PathBuf>,
    /// Whether this producer has been connected before, so that the consumer may be about to
    /// listen again.
    pub again: bool,
    /// Whether this producer will connect again after this connection.
    pub more: bool,
}

impl Call {
    /// `text` with placeholders for the address and the folder, which may name a host or a user.
    pub fn anonymised(&self, text: &str) -> String {
        let folder = self.certificates.as_ref().map(|folder| folder.join("ca.pem"));
        let text = match folder {
            Some(file) => text.replace(&*file.to_string_lossy(), "DIR/ca.pem"),
            None => text.to_owned(),
        };
        // A bare name, such as `a`, reveals nothing and may be a part of any word.
        let address = self.endpoint.address().to_string_lossy();
        let telling = address.len() > 1 && address.contains([':', '.', '/', '\\']);
        let text = if telling { text.replace(&*address, "ADDRESS") } else { text };
        match address.rsplit_once(':') {
            // TLS quotes the host alone.
            Some((host, _)) => {
                text.replace(&format!("{:?}", host.trim_matches(['[', ']'])), "HOST")
            }
            None => text,
        }
    }

    /// Connects, and brings the consumer into `form`. Also returns whether it is a debug build.
    pub fn connect(&self, entry: &Entry, form: Form) -> Result<(Box<dyn Wire>, bool), Fault> {
        let deadline = Deadline::after(PATIENCE);
        let mut again = self.again;
        loop {
            let way = Way::Connect(self.endpoint.address());
            let mut wire = match entry.open(form, way, self.certificates.as_deref()) {
                Err(_) if again && !deadline.has_passed() => {
                    thread::sleep(RETRY);
                    continue;
                }
                outcome => outcome?,
            };
            Control::Hello { version: VERSION, form, more: self.more }.send(&mut *wire)?;
            match receive_greeting(&mut *wire)? {
                Control::Welcome { debug } => return Ok((wire, debug)),
                Control::CallAgain if !deadline.has_passed() => again = true,
                other => return Err(other.unexpected()),
            }
        }
    }
}
