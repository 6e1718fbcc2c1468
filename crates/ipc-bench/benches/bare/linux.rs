//! The command line and the table.

mod contest;
mod design;
mod iceoryx;
mod kernel;
mod memory;
mod pair;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use ipc_bench::cores::Pair;
use ipc_bench::measure::floor::{self, Floor};
use ipc_bench::measure::stop;
use ipc_bench::plan::Case;
use ipc_bench::subject::Subject;
use ipc_consumer::control::Mode;
use ipc_consumer::cpu;
use ipc_consumer::shape::{Shape, Touch, Workload};
use ipc_core::Wait;

use self::contest::Contest;
use self::design::{Design, ROWS, Row};

const SIZES: [usize; 5] = [4, 1 << 10, 4 << 10, 64 << 10, 1 << 20];

/// Prints each transport's round trip as a multiple of the fastest bare loop's.
#[derive(Debug, Parser)]
#[command(name = "bare", bin_name = "cargo bench -p ipc-bench --bench bare --")]
struct Arguments {
    /// Measure only the cells whose name, such as udp/spin/1024, contains one of these
    filters: Vec<String>,
    /// The time for one cell of the table
    #[arg(long, default_value = "750ms", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
    /// Be the far side of a bare loop.
    #[arg(long, hide = true)]
    answer: Option<String>,
}

pub fn main() -> Result<ExitCode> {
    let Arguments { filters, duration, answer, .. } = Arguments::parse();
    if let Some(brief) = answer {
        return pair::answer(&brief).map(|()| ExitCode::SUCCESS);
    }
    let cores = Pair::default_here();
    ensure!(!cores.is_shared(), "the bare loops spin, so they need two CPUs");
    let mut rows = Vec::new();
    for row in ROWS {
        let subject = Subject::find(row.transport).map_err(anyhow::Error::msg)?;
        let sizes = SIZES.map(|size| {
            row.mechanism.nearest_size(size).filter(|&size| {
                filters.is_empty() || filters.iter().any(|part| row.name(size).contains(part))
            })
        });
        if subject.info().is_ok() && sizes.iter().any(Option::is_some) {
            rows.push((row, subject, sizes));
        }
    }
    ensure!(!rows.is_empty(), "no cell in this build matches; a name looks like udp/spin/1024");

    stop::on_signals()?;
    floor::warm_up(&[cores.producer, cores.consumer], Duration::from_millis(500));
    // Trying both cores here answers for the threads and children that are pinned to them later.
    ensure!(
        cpu::pin(cores.consumer) && cpu::pin(cores.producer),
        "this system refuses to pin a process, and the ratios need that"
    );
    let mut contest = Contest { cores, duration, floor: Floor::new(cores.consumer)? };
    let mut lines = Vec::new();
    for (row, subject, sizes) in rows {
        let mut line = format!("| `{}` | {} |", row.transport, row.wait);
        for (column, size) in SIZES.into_iter().zip(sizes) {
            let cell = size.map(|size| {
                cell(&mut contest, row, subject, size, column).with_context(|| row.name(size))
            });
            line += &format!(" {} |", cell.transpose()?.unwrap_or_default());
        }
        lines.push(format!("{line} {} |", row.mechanism.target()));
    }

    println!(
        "Round trip as a multiple of the fastest bare loop's. A bold one misses its target.\n"
    );
    println!("| Transport | Wait | {} | Target |", SIZES.map(size_name).join(" | "));
    println!("|---|---|{}---|", "--:|".repeat(SIZES.len()));
    println!("{}", lines.join("\n"));
    Ok(ExitCode::SUCCESS)
}

/// Measures one cell, and tells standard error how each bare loop did.
fn cell(
    contest: &mut Contest,
    row: &Row,
    subject: Subject,
    size: usize,
    column: usize,
) -> Result<String> {
    let Row { mechanism, wait, .. } = *row;
    let styles = mechanism.styles(wait, size);
    let design = |style| Design { mechanism, spins: wait == Wait::Spin, size, style };
    let designs: Vec<_> = styles.into_iter().map(design).collect();
    let shape = Shape::plain(Workload::PingPong, Touch::Full, size);
    let verdicts = contest.run(Case::of_pair(subject, Mode::Blocking(wait), shape), &designs)?;
    for verdict in &verdicts {
        eprintln!("{:<28} {verdict}", row.name(size));
    }
    let ratio = verdicts.iter().map(|verdict| verdict.ratio).max_by(f64::total_cmp);
    let Some(ratio) = ratio.filter(|_| verdicts.len() == designs.len()) else {
        eprintln!("{:<28} too few rounds had a steady floor; raise --duration", row.name(size));
        return Ok("?".to_owned());
    };
    let bold = if mechanism.target().is_missed(size, ratio) { "**" } else { "" };
    let note = if size == column { String::new() } else { format!(" ({})", size_name(size)) };
    Ok(format!("{bold}{ratio:.2}{bold}{note}"))
}

fn size_name(size: usize) -> String {
    match size.ilog2() {
        ..10 => format!("{size} B"),
        10..20 => format!("{} KB", size >> 10),
        20.. => format!("{} MB", size >> 20),
    }
}
