//! `ipc-topic`: a view of topics from outside.

#[cfg(unix)]
mod list;
#[cfg(unix)]
mod messages;
#[cfg(unix)]
mod text;

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, Subcommand};

/// Inspects topics and publishes to them. `list` and `echo` never block a publisher.
#[derive(Debug, Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print JSON: one document for `list`, and one line for each message of `echo`
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// List the topics in a folder and below it, with their members, rates and lag
    List {
        /// A topic, or a folder that has topics below it
        #[arg(default_value = ".")]
        folder: PathBuf,
        /// Seconds over which rates are measured, or 0 for no rates
        #[arg(long, value_name = "SECONDS", default_value = "0.5", value_parser = seconds)]
        period: Duration,
    },
    /// Print a topic's messages as escaped text, a line each, starting with the retained ones
    Echo {
        /// The topic's folder, which is made if it is missing
        topic: PathBuf,
        /// End after this many messages
        #[arg(short = 'n', long, value_name = "N")]
        count: Option<u64>,
        /// Fail if no message comes for this long
        #[arg(long, value_name = "SECONDS", value_parser = seconds)]
        timeout: Option<Duration>,
    },
    /// Send each argument as a message, or else each line of standard input without its line ending
    Publish {
        /// The topic's folder, which is made if it is missing
        topic: PathBuf,
        /// The messages, byte for byte
        messages: Vec<std::ffi::OsString>,
        /// Keep the last N messages for later subscribers, and keep running until interrupted
        #[arg(long, value_name = "N", default_value_t = 0)]
        retain: usize,
    },
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let number = text.trim().trim_end_matches('s').parse().ok();
    number
        .and_then(|it| Duration::try_from_secs_f64(it).ok())
        .ok_or("give seconds, such as 2 or 0.5")
}

#[cfg(unix)]
fn run(Arguments { command, json }: Arguments) -> anyhow::Result<()> {
    match command {
        Command::List { folder, period } => list::print(&folder, period, json),
        Command::Echo { topic, count, timeout } => messages::echo(&topic, count, timeout, json),
        Command::Publish { topic, messages, retain } => {
            messages::publish(&topic, &messages, retain)
        }
    }
}

#[cfg(not(unix))]
fn run(Arguments { command, json }: Arguments) -> anyhow::Result<()> {
    drop((command, json));
    anyhow::bail!("topics need Unix")
}

fn main() -> ExitCode {
    let is_reader_gone = |it: &io::Error| it.kind() == io::ErrorKind::BrokenPipe;
    match run(Arguments::parse()) {
        Err(error) if !error.downcast_ref().is_some_and(is_reader_gone) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
