//! The arguments, and their help.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args, Parser, Subcommand};
use ipc_consumer::shape::{Touch, Workload};
use ipc_core::{Endpoint, Wait};

use super::patterns::Patterns;
use super::values::{self, Many};
use crate::compare::Gates;
use crate::results::Arrivals;
use crate::subject::Subject;

/// Compares ways of talking between two processes on one machine.
///
/// With no arguments it sweeps every transport at five sizes, and times a few at 1 kHz, in a little
/// over a minute.
#[derive(Debug, Parser)]
#[command(name = "ipc-bench", version, args_conflicts_with_subcommands = true)]
pub(super) struct Arguments {
    #[command(subcommand)]
    pub(super) command: Option<Command>,
    #[command(flatten)]
    pub(super) measuring: Measuring,
}

#[derive(Debug, Subcommand)]
pub(super) enum Command {
    /// List the methods, with their wait modes and their exceptions to the delivery contract
    List,
    /// Render saved results again, one run or several side by side
    Report {
        /// results.json files, or their folders
        #[arg(required = true)]
        results: Vec<PathBuf>,
        #[command(flatten)]
        output: Output,
    },
    /// Show what changed between two runs by more than the noise
    Compare {
        /// The earlier results.json, or its folder
        old: PathBuf,
        /// The later one
        new: PathBuf,
        #[command(flatten)]
        thresholds: Thresholds,
    },
}

#[derive(Debug, Args)]
#[command(allow_negative_numbers = true, group = ArgGroup::new("gate").multiple(true))]
pub(super) struct Thresholds {
    /// Exit with status 1 if a result is slower by more than this, or no longer works; also if
    /// none can be compared
    #[arg(long, value_name = "PERCENT", value_parser = values::percent, group = "gate")]
    threshold: Option<f64>,
    /// Exit with status 1 if a result's CPU time is higher by more than this
    #[arg(long, value_name = "PERCENT", value_parser = values::percent, group = "gate")]
    cpu_threshold: Option<f64>,
    /// Exit with status 1 if a result's p99 is higher by more than this
    #[arg(long, value_name = "PERCENT", value_parser = values::percent, group = "gate")]
    p99_threshold: Option<f64>,
    /// Also exit with status 1 if a result is inconclusive: too noisy to pass a threshold
    #[arg(long, requires = "gate")]
    strict: bool,
}

impl Thresholds {
    pub(super) fn gates(&self) -> Gates {
        let Self { threshold, cpu_threshold, p99_threshold, strict } = *self;
        Gates { time: threshold, cpu: cpu_threshold, p99: p99_threshold, strict }
    }
}

#[derive(Debug, Args)]
pub(super) struct Output {
    /// The folder for the results and the report [default: a new one under results/]
    #[arg(long, value_name = "DIR")]
    pub(super) out: Option<PathBuf>,
    /// Replace earlier results in that folder
    #[arg(long)]
    pub(super) force: bool,
    /// Print every figure at every size and placement, and not only what fits a screen
    #[arg(short, long)]
    pub(super) verbose: bool,
}

#[derive(Debug, Args)]
#[command(allow_negative_numbers = true)]
pub(super) struct Measuring {
    /// The transports to measure, and the rivals and bare loops; `ipc-bench list` names them [default: all]
    #[arg(short, long, value_name = "A,B|all", value_delimiter = ',')]
    #[arg(value_parser = values::methods)]
    pub(super) method: Vec<Many<Subject>>,
    /// Message sizes, from 0 to 64MB; a range doubles [default: 4 with --method, else a sweep]
    #[arg(short, long, value_name = "4,1KB..1MB", value_delimiter = ',')]
    #[arg(value_parser = values::sizes)]
    pub(super) size: Vec<Many<usize>>,
    /// Round trips (for a stream, messages) to measure for each result
    #[arg(short, long, value_name = "N", value_parser = values::number)]
    pub(super) number: Option<u64>,
    /// Time to measure for each result, over all its rounds
    #[arg(long, value_name = "TIME", default_value = "400ms", conflicts_with = "number")]
    #[arg(value_parser = values::positive_time)]
    pub(super) duration: Duration,
    /// How both sides wait; several are compared [default: adaptive]
    #[arg(long, value_name = "MODE", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = values::wait())]
    pub(super) wait: Vec<Wait>,
    /// The traffic; several are measured in one run
    #[arg(long, value_delimiter = ',', ignore_case = true, default_value = "ping-pong")]
    pub(super) workload: Vec<Workload>,
    /// How much of each message is written and checked
    #[arg(long, value_delimiter = ',', ignore_case = true, default_value = "full")]
    pub(super) touch: Vec<Touch>,
    /// The producer's CPU, then the consumer's, for each pair; with --clients, further clients' CPUs follow [default: separate physical cores]
    #[arg(long, value_name = "0,1", value_delimiter = ',', value_parser = values::core)]
    pub(super) cores: Vec<usize>,
    /// Pairs of producer and consumer that run at once
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=256))]
    pub(super) pairs: u16,
    /// Client processes that share one single-threaded server, or the subscribers of a broadcast, up to 256; a range doubles [default: 1]
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = values::clients)]
    pub(super) clients: Vec<Many<u32>>,
    /// Further clients of that server, which send nothing, up to 2000; with 0 it still waits as a server does
    #[arg(long, value_name = "0,1000", value_delimiter = ',')]
    #[arg(value_parser = clap::value_parser!(u32).range(0..=2000))]
    pub(super) idle_clients: Vec<u32>,
    /// Makes a broadcast a topic, whose messages so many publishers share, up to 256
    #[arg(long, value_name = "1,4", value_delimiter = ',')]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=256))]
    pub(super) publishers: Vec<u32>,
    /// Messages a second from each pair or client, or of a broadcast, such as 100,1000; a stream or broadcast is then timed one way
    #[arg(long, value_name = "HZ", value_delimiter = ',', value_parser = values::rate)]
    pub(super) rate: Vec<Many<f64>>,
    /// How a sender keeps that rate: it spins to each moment, only sleeps, or sleeps for random times [default: sleep]
    #[arg(long, value_name = "HOW", value_delimiter = ',', ignore_case = true, requires = "rate")]
    #[arg(value_parser = values::arrivals())]
    pub(super) arrivals: Vec<Arrivals>,
    /// Measure the tokio form of each transport
    #[arg(long = "async")]
    pub(super) asynchronous: bool,
    /// Also count system calls per round trip, with strace
    #[arg(long)]
    pub(super) syscalls: bool,
    /// Also count the shared memory of a connection: new, after traffic, and after a second's rest
    #[arg(long)]
    pub(super) memory: bool,
    /// Measure against an `ipc-consumer --listen` that you started
    #[arg(long, value_name = "NAME:ADDRESS", conflicts_with_all = ["syscalls", "memory"])]
    #[arg(value_parser = values::endpoint)]
    pub(super) connect: Option<(Subject, Endpoint)>,
    /// With --connect to quic on another host or as another user: the folder with ca.pem
    #[arg(long, value_name = "DIR", requires = "connect")]
    pub(super) certificates: Option<PathBuf>,
    /// The most connections, each between new processes, that a result is measured over [default: about 32 for one pair]
    #[arg(long, value_name = "N", value_parser = values::number, conflicts_with = "connect")]
    pub(super) connections: Option<u64>,
    /// A name for this run, which reports of several runs use
    #[arg(long, value_name = "TEXT", value_parser = values::label)]
    pub(super) label: Option<String>,
    /// How long the CPUs are kept busy before measuring
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = values::time)]
    pub(super) warm_up: Duration,
    /// How long a round may overrun before its consumer counts as hung
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = values::positive_time)]
    pub(super) timeout: Duration,
    #[command(flatten)]
    pub(super) output: Output,
    #[command(flatten)]
    pub(super) patterns: Patterns,
}
