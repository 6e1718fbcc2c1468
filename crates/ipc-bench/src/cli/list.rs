//! `ipc-bench list`.

use ipc_core::{AddressKind, Info};

use crate::rival::bare::DESIGNS;
use crate::subject::Subject;

/// A line for each method, then the bare loops, the other names and the exceptions to the delivery contract.
pub(super) fn text() -> String {
    let heading = columns(["method", "waits", "wait set", "async", "address", "mechanism"]);
    let mut lines = vec![heading];
    lines.extend(Subject::all().chain([Subject::Broadcast]).map(|subject| match subject.info() {
        Ok(info) => describe(subject, info),
        Err(reason) => format!("{:20}not available: {reason}", subject.name()),
    }));

    lines.push("\nBare loops, which `all` leaves out:".to_owned());
    lines.extend(DESIGNS.chunk_by(|a, b| a.family == b.family).map(|family| {
        let names: Vec<_> = family.iter().map(|design| design.name).collect();
        format!("  {:20}{}", family[0].family, names.join(", "))
    }));

    lines.push("\nOther names:".to_owned());
    let aliased = Subject::all().filter(|subject| !subject.aliases().is_empty());
    lines.extend(aliased.map(|one| format!("  {:20}{}", one.name(), one.aliases().join(", "))));

    let exceptions = Subject::all().filter_map(|subject| subject.info().ok()).flat_map(|info| {
        let line =
            move |(point, how): &(u8, &str)| format!("  {}, point {point}: {how}", info.name);
        info.exceptions.iter().map(line)
    });
    let mut exceptions = exceptions.peekable();
    if exceptions.peek().is_some() {
        lines.push("\nExceptions to the delivery contract:".to_owned());
        lines.extend(exceptions);
    }
    if cfg!(not(target_os = "linux")) {
        lines.push(
            "\nThis system is experimental. docs/platforms.md has its further exceptions.".into(),
        );
    }
    lines.join("\n") + "\n"
}

fn describe(subject: Subject, info: Info) -> String {
    let waits: Vec<_> = info.waits.iter().map(|wait| wait.name()).collect();
    let address = match info.address {
        AddressKind::Path => "path",
        AddressKind::HostPort => "HOST:PORT",
        _ => "none",
    };
    let [wait_set, has_async] =
        [info.pollable, subject.has_async()].map(|has| if has { "yes" } else { "no" });
    columns([info.name, &waits.join(","), wait_set, has_async, address, info.mechanism])
}

fn columns([name, waits, wait_set, has_async, address, mechanism]: [&str; 6]) -> String {
    format!("{name:19} {waits:21}{wait_set:10}{has_async:7}{address:11}{mechanism}")
}
