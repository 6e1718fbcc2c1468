//! A consumer that the user starts, and the producer's way to reach it.
//!
//! A listener's form is fixed when it starts listening, and only the producer knows which is
//! wanted. So the producer names it in its greeting, and a consumer in another form listens again.

use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use ipc_core::{Deadline, Endpoint, Error, Wait};
use ipc_transports::registry::{self, Entry};

use crate::control::{Control, Mode, VERSION};
use crate::open::{Form, Opener};
use crate::serve::give_up;
use crate::way::{Accepting, Way};
use crate::wire::Wire;
use crate::{Fault, serve};

/// How long one side waits for the other to greet it, or to come back.
const PATIENCE: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(10);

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
    let mut form = Form { mode: Mode::Blocking(first.copied().unwrap_or_default()), split: false };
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
        let (wanted, more) = hear_hello(&mut *wire).map_err(|fault| give_up(&mut *wire, fault))?;
        if wanted == form {
            Control::Welcome { debug: cfg!(debug_assertions), patterns: true }.send(&mut *wire)?;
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

fn hear_hello(wire: &mut dyn Wire) -> Result<(Form, bool), Fault> {
    match Control::receive(wire, Deadline::after(PATIENCE))? {
        Control::Hello { version: VERSION, mode, more, split } => Ok((Form { mode, split }, more)),
        Control::Hello { version, .. } => Err(Fault::Wrong(format!(
            "the producer speaks version {version} and the consumer {VERSION}; \
             build both from the same source"
        ))),
        other => Err(other.unexpected()),
    }
}

/// What a consumer that listens says of itself.
#[derive(Clone, Copy, Debug)]
pub struct Build {
    /// Whether it is a debug build.
    pub debug: bool,
    /// Whether it knows other patterns than the plain one.
    pub patterns: bool,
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
    /// Whether this producer will connect again afterwards.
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
        // A bare name, such as `a`, tells nothing and may be a part of any word.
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

    /// Connects, and brings the consumer into `form`.
    pub fn connect(&self, entry: &Entry, form: Form) -> Result<(Box<dyn Wire>, Build), Fault> {
        let Form { mode, split } = form;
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
            Control::Hello { version: VERSION, mode, more: self.more, split }.send(&mut *wire)?;
            match Control::receive(&mut *wire, Deadline::after(PATIENCE))? {
                Control::Welcome { debug, patterns } => {
                    return Ok((wire, Build { debug, patterns }));
                }
                Control::CallAgain if !deadline.has_passed() => again = true,
                other => return Err(other.unexpected()),
            }
        }
    }
}
