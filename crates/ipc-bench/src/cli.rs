//! The command line, which `docs/cli.md` describes.

mod arguments;
mod folder;
mod list;
mod planning;
mod progress;
mod values;

use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;

use self::arguments::{Arguments, Command, Measuring, Output};
use self::progress::Progress;
use crate::measure::{self, stop};
use crate::plan::Plan;
use crate::results::{Results, Status};
use crate::{compare, report};

const BAD_USAGE: u8 = 2;
const INTERRUPTED: u8 = 130;

/// Does what the process's arguments say.
pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let outcome = match arguments.command {
        None => measure(&arguments.measuring),
        Some(Command::List) => show(&list::text()).map(|()| ExitCode::SUCCESS),
        Some(Command::Report { results, output }) => render(&results, &output),
        Some(Command::Compare { old, new, threshold }) => contrast(&old, &new, threshold),
    };
    outcome.unwrap_or_else(|error| complain(&error, BAD_USAGE.into()))
}

fn measure(arguments: &Measuring) -> Result<ExitCode> {
    let plan = arguments.plan()?;
    stop::on_signals().context("cannot handle Ctrl-C")?;
    let folder = folder::for_results(&arguments.output)?;
    warn_about(&plan);
    if arguments.asynchronous && !arguments.wait.is_empty() {
        note("warning: --wait has no effect with --async, where the reactor waits in the kernel");
    }
    Ok(carry_out(&plan, &folder).unwrap_or_else(|error| complain(&error, ExitCode::FAILURE)))
}

fn warn_about(plan: &Plan) {
    if cfg!(debug_assertions) {
        note("warning: this is a debug build; for real figures use `cargo run --release`");
    }
    match &plan.pairs[..] {
        [only] if only.is_shared() && plan.connect.is_none() => note(format_args!(
            "warning: the two processes share one CPU ({}), so they take turns on it",
            only.producer
        )),
        pairs @ [first, _, ..] if first.is_shared() => note(format_args!(
            "warning: too few cores for {} pairs, which need {}; processes will share CPUs",
            pairs.len(),
            2 * pairs.len()
        )),
        _ => {}
    }
}

fn carry_out(plan: &Plan, folder: &Path) -> Result<ExitCode> {
    let mut progress = Progress::new(plan.cases.len(), folder);
    let results = measure::run(plan, &mut progress).context("cannot start measuring")?;
    drop(progress);
    // The tables are shown even if the results cannot be saved, and the other way round.
    let saved = results.save(folder);
    let runs = [results];
    show(&report::text(&runs))?;
    saved?;
    note(format_args!("report: {}", report::write(&runs, folder)?.display()));

    let [Results { run, results: rows, .. }] = &runs;
    let failed = rows.iter().filter(|row| row.status == Status::Failed).count();
    Ok(if run.interrupted {
        note("interrupted: what was measured has been saved");
        INTERRUPTED.into()
    } else if failed > 0 {
        note(format_args!("error: {failed} of {} results failed", rows.len()));
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

fn render(paths: &[PathBuf], output: &Output) -> Result<ExitCode> {
    let runs = paths.iter().map(|path| Results::load(path)).collect::<Result<Vec<_>, _>>()?;
    let page = report::write(&runs, &folder::for_report(output, paths)?)?;
    show(&report::text(&runs))?;
    note(format_args!("report: {}", page.display()));
    Ok(ExitCode::SUCCESS)
}

fn contrast(old: &Path, new: &Path, threshold: Option<f64>) -> Result<ExitCode> {
    let comparison = compare::compare(&Results::load(old)?, &Results::load(new)?, threshold);
    comparison.warnings.iter().for_each(|warning| note(format_args!("warning: {warning}")));
    show(&comparison.text)?;
    Ok(if comparison.failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// Writes to standard output. A reader that has had enough, such as `head`, is no error.
fn show(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot write to standard output"),
    }
}

/// Writes a line to standard error, if that is still open.
fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

fn complain(error: &anyhow::Error, status: ExitCode) -> ExitCode {
    note(format_args!("error: {error:#}"));
    status
}
