//! The command line, which `docs/cli.md` describes.

mod arguments;
mod broadcast;
mod command_line;
mod console;
mod folder;
mod list;
mod notices;
mod patterns;
mod planning;
mod progress;
mod values;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Error, Result};
use clap::Parser;

use self::arguments::{Arguments, Command, Measuring, Output};
use self::console::{note, show};
use self::folder::ResultsFolder;
use self::progress::Progress;
use crate::compare::{self, Gates};
use crate::measure::{self, stop};
use crate::plan::Plan;
use crate::report::{self, Detail};
use crate::results::{Results, Status};

const BAD_USAGE: u8 = 2;
const INTERRUPTED: u8 = 130;

/// Does what the process's arguments say.
pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let outcome = match arguments.command {
        None => measure(&arguments.measuring),
        Some(Command::List) => show(&list::text()).map(|()| ExitCode::SUCCESS),
        Some(Command::Report { results, output }) => render(&results, &output),
        Some(Command::Compare { old, new, thresholds }) => contrast(&old, &new, thresholds.gates()),
    };
    outcome.unwrap_or_else(|error| refuse(&error))
}

/// Says why nothing can be done, and returns the status for that.
pub(crate) fn refuse(error: &Error) -> ExitCode {
    complain(error);
    BAD_USAGE.into()
}

fn measure(arguments: &Measuring) -> Result<ExitCode> {
    let plan = arguments.plan()?;
    stop::on_signals().context("cannot handle Ctrl-C")?;
    let folder = ResultsFolder::claim(&arguments.output)?;
    notices::before_run(arguments, &plan).iter().for_each(note);
    Ok(carry_out(&plan, folder, &arguments.output))
}

fn carry_out(plan: &Plan, folder: ResultsFolder, output: &Output) -> ExitCode {
    let results = measure::run(plan, &mut Progress::new(plan.cases.len(), &folder.path));
    let results = match results.context("cannot start measuring") {
        Ok(results) if results.run.interrupted && !results.has_measurements() => {
            folder.release();
            note("interrupted before the first result: nothing was saved");
            return INTERRUPTED.into();
        }
        Ok(results) => results,
        Err(error) => {
            folder.release();
            complain(&error);
            return ExitCode::FAILURE;
        }
    };
    let unsaved = results.save(&folder.path).err().map(Error::from);
    let runs = [results];
    let is_published = publish(&runs, &folder.path, output);
    unsaved.iter().for_each(complain);

    let [Results { run, results: rows, .. }] = &runs;
    let failed = rows.iter().filter(|row| row.status == Status::Failed).count();
    if run.interrupted {
        note(unsaved.map_or("interrupted: what was measured has been saved", |_| "interrupted"));
        INTERRUPTED.into()
    } else if failed > 0 {
        note(format_args!("error: {failed} of {} results failed", rows.len()));
        ExitCode::FAILURE
    } else {
        status(is_published && unsaved.is_none())
    }
}

fn render(paths: &[PathBuf], output: &Output) -> Result<ExitCode> {
    let runs = paths.iter().map(|path| Results::load(path)).collect::<Result<Vec<_>, _>>()?;
    Ok(status(publish(&runs, &folder::for_report(output, paths)?, output)))
}

/// Prints the tables and writes every file of the report that it can. Returns whether all worked.
fn publish(runs: &[Results], folder: &Path, output: &Output) -> bool {
    let written = report::write(runs, folder);
    let detail = if output.verbose { Detail::Everything } else { Detail::OneScreen };
    let unshown = show(&report::text(runs, detail)).err();
    if let Some(page) = written.page {
        note(format_args!("report: {}", page.display()));
    }
    let errors: Vec<_> = written.errors.into_iter().map(Error::from).chain(unshown).collect();
    errors.iter().for_each(complain);
    errors.is_empty()
}

fn contrast(old: &Path, new: &Path, gates: Gates) -> Result<ExitCode> {
    let comparison = compare::compare(&Results::load(old)?, &Results::load(new)?, gates);
    comparison.warnings.iter().for_each(|warning| note(format_args!("warning: {warning}")));
    show(&comparison.text)?;
    Ok(status(!comparison.failed))
}

fn status(is_success: bool) -> ExitCode {
    if is_success { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn complain(error: &Error) {
    note(format_args!("error: {error:#}"));
}
