//! `echo` and `publish`.

use std::ffi::OsString;
use std::io::{self, BufRead, BufWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use ipc_transports::topic::{Delivery, Topic};
use ipc_transports::{Deadline, Error, Options, Wait};
use serde_json::json;

use crate::text::escaped;

/// How many messages `echo` may lag: as many as fit in a publisher's ring with the default limits.
const WINDOW: usize = 1024;

pub(crate) fn echo(
    topic: &Path,
    count: Option<u64>,
    timeout: Option<Duration>,
    json: bool,
) -> Result<()> {
    // Do not spin on a CPU that the topic's members need, and accept messages of any length.
    let options = Options::default().wait(Wait::Block).max_message(Options::MESSAGE_CEILING);
    let mut subscriber = Topic::open(topic, &options)?.subscriber(Delivery::Recent(WINDOW))?;
    let (mut out, mut message) = (BufWriter::new(io::stdout().lock()), Vec::new());
    let (mut printed, mut missed) = (0, 0);
    while count.is_none_or(|count| printed < count) {
        let mut received = subscriber.recv_into_by(&mut message, Deadline::NOW);
        if let Err(Error::TimedOut { .. }) = received {
            out.flush()?;
            received = subscriber
                .recv_into_by(&mut message, timeout.map_or(Deadline::NEVER, Deadline::after));
        }
        if let Err(error @ (Error::Protocol { .. } | Error::Disconnected { .. })) = received {
            eprintln!("warning: lost a publisher: {error}");
            continue;
        }
        received?;
        let skipped = subscriber.missed() - std::mem::replace(&mut missed, subscriber.missed());
        let (origin, text) = (subscriber.origin(), escaped(&message));
        if json {
            let (publisher, pid) =
                (origin.map(|it| it.id.to_string()), origin.and_then(|it| it.pid));
            let line = json!({
                "publisher": publisher, "pid": pid, "missed": skipped, "size": message.len(), "text": text,
            });
            writeln!(out, "{line}")?;
        } else {
            if skipped > 0 {
                out.flush()?;
                eprintln!("warning: missed {skipped} messages");
            }
            writeln!(out, "{text}")?;
        }
        printed += 1;
    }
    Ok(out.flush()?)
}

pub(crate) fn publish(topic: &Path, messages: &[OsString], retain: usize) -> Result<()> {
    let mut publisher = Topic::open(topic, &Options::default())?.retain(retain).publisher()?;
    messages.iter().try_for_each(|message| publisher.send(message.as_bytes()))?;
    let (mut input, mut line) = (io::stdin().lock(), Vec::new());
    // The limit plus a line ending: reading this much is enough to detect a line that is too long.
    let longest = publisher.max_message() as u64 + 2;
    while messages.is_empty()
        && input
            .by_ref()
            .take(longest)
            .read_until(b'\n', &mut line)
            .context("cannot read standard input")?
            > 0
    {
        let unended = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n"));
        publisher.send(unended.unwrap_or(&line))?;
        line.clear();
    }
    if retain > 0 {
        loop {
            std::thread::park();
        }
    }
    Ok(())
}
