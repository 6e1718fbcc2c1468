//! `ipc-consumer`: the peer that `ipc-bench --connect` measures against.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use ipc_consumer::{cpu, listen};
use ipc_core::{AddressKind, Endpoint};
use ipc_transports::registry;

/// Answers one run of `ipc-bench --connect`, and ends when that does.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// Where to listen, such as shm_ring:bench.sock or tcp:127.0.0.1:7000. Port 0 picks a free one
    #[arg(long, value_name = "NAME:ADDRESS", value_parser = endpoint)]
    listen: Endpoint,

    /// Pin this process to a CPU
    #[arg(long, value_name = "N", value_parser = core)]
    core: Option<usize>,

    /// For quic to another host or user: the folder with cert.pem and key.pem
    #[arg(long, value_name = "DIR")]
    certificates: Option<PathBuf>,
}

fn endpoint(text: &str) -> anyhow::Result<Endpoint> {
    let endpoint: Endpoint = text.parse()?;
    let info = registry::find(endpoint.transport())?.info()?;
    anyhow::ensure!(
        info.address != AddressKind::None,
        "{} has no address: it only connects a parent to its child",
        info.name
    );
    Ok(endpoint)
}

fn core(text: &str) -> anyhow::Result<usize> {
    let core = text.parse().ok().context("write the number of a CPU, such as 1")?;
    cpu::check_allowed(core, &cpu::allowed()).map_err(anyhow::Error::msg)?;
    Ok(core)
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let certificates = arguments.certificates.as_deref();
    if let Err(refusal) = listen::check_certificates(&arguments.listen, certificates) {
        Arguments::command().error(ErrorKind::ArgumentConflict, refusal).exit();
    }
    if arguments.core.is_some_and(|core| !cpu::pin(core)) {
        eprintln!("warning: this system refused to pin the process");
    }
    // Whoever closed our output does not need the address, and the producer can still connect.
    let announce = |bound: &Endpoint| drop(writeln!(std::io::stdout(), "listening on {bound}"));
    match listen::serve_producer(&arguments.listen, certificates, announce) {
        Ok(()) => ExitCode::SUCCESS,
        Err(fault) => {
            eprintln!("error: {fault}");
            ExitCode::FAILURE
        }
    }
}
