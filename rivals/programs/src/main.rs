//! Times whole programs, written as their authors would write them: gRPC with tonic, HTTP/1 with axum
//! and hyper, a logger with many threads, and bursts of lines. Nothing is pinned, and all options are
//! the defaults.
//!
//! Each turn starts fresh processes, and the two ways of a row take turns. Every byte is checked.

mod burst;
mod calls;
mod grpc;
mod http;
mod logger;
mod rows;
mod turn;

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use serde::Serialize;

use self::rows::{Row, Way};
use self::turn::Figures;

/// Times gRPC, HTTP, a logger and bursts over shm_ring, and in the usual way
#[derive(Parser)]
struct Arguments {
    /// Measure only the rows whose names contain this
    #[arg(long, default_value = "")]
    only: String,
    /// How often to measure each way. The figures are medians
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u32).range(1..))]
    turns: u32,
    /// How long one turn is timed, in milliseconds
    #[arg(long, default_value_t = 400, value_parser = clap::value_parser!(u64).range(1..))]
    millis: u64,
    /// Also write the figures to this file, as JSON
    #[arg(long)]
    out: Option<PathBuf>,
}

#[derive(Serialize)]
struct Comparison {
    name: String,
    usual: Figures,
    ours: Figures,
    /// The median over the turns of our rate divided by the usual one.
    gain: f64,
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn medians(turns: &[Figures]) -> Figures {
    let of = |figure: fn(&Figures) -> f64| median(turns.iter().map(figure));
    Figures {
        per_second: of(|it| it.per_second),
        p99_ns: of(|it| it.p99_ns),
        cpu_ns: of(|it| it.cpu_ns),
    }
}

fn compare(row: Row, arguments: &Arguments) -> Result<Comparison> {
    let (mut usual, mut ours) = (Vec::new(), Vec::new());
    for _ in 0..arguments.turns {
        for (way, turns) in [(Way::Usual, &mut usual), (Way::Ours, &mut ours)] {
            let figures = turn::measure(row, way, Duration::from_millis(arguments.millis));
            turns.push(figures.with_context(|| format!("cannot measure {row}"))?);
        }
    }
    let gain = median(ours.iter().zip(&usual).map(|(a, b)| a.per_second / b.per_second));
    Ok(Comparison { name: row.to_string(), usual: medians(&usual), ours: medians(&ours), gain })
}

fn main() -> Result<()> {
    if let Some(outcome) = turn::play_role() {
        return outcome;
    }
    let arguments = Arguments::parse();
    let rows: Vec<Row> =
        Row::all().filter(|row| row.to_string().contains(&arguments.only)).collect();
    ensure!(
        !rows.is_empty(),
        "no row's name contains {:?}; try gRPC, HTTP, logger or burst",
        arguments.only
    );
    println!("The usual way is a Unix socket, and for the logger a Mutex round the sender.");
    println!(
        "A cell has the rate a second, the 99th percentile, and both sides' CPU time for each.\n"
    );
    println!("{:44}{:>34}{:>34}{:>7}", "", "usual", "ours", "gain");
    let mut comparisons = Vec::new();
    for row in rows {
        let it = compare(row, &arguments)?;
        println!("{:44}{}{}{:6.2}×", it.name, it.usual, it.ours, it.gain);
        comparisons.push(it);
    }
    if let Some(out) = &arguments.out {
        fs::write(out, serde_json::to_vec_pretty(&comparisons)?)
            .with_context(|| format!("cannot write {}", out.display()))?;
    }
    Ok(())
}
