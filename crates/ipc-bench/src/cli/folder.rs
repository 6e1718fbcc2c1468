//! Chooses the output folder, and keeps earlier results from being overwritten.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::arguments::Output;
use super::console::note;
use crate::report;
use crate::results::{FILE_NAME, Machine, Results};

/// A folder that has been claimed for a run.
pub(super) struct ResultsFolder {
    pub(super) path: PathBuf,
    /// The folder did not exist before.
    is_new: bool,
    /// It holds an empty set of results that stands for the claim.
    has_placeholder: bool,
}

impl ResultsFolder {
    pub(super) fn claim(output: &Output) -> Result<Self> {
        let is_new = output.out.as_ref().is_none_or(|out| !out.exists());
        let path = writable(output, output.force)?;
        let file = path.join(FILE_NAME);
        ensure!(
            !file.is_dir(),
            "{} is a folder; remove it, or choose another --out",
            file.display()
        );
        let has_placeholder = !(output.force && file.exists());
        if has_placeholder {
            // Of two runs that start together, one gets the folder.
            File::create_new(file).with_context(|| {
                format!("cannot claim {}; choose another --out", path.display())
            })?;
        }
        let folder = Self { path, is_new, has_placeholder };
        let mut nothing_yet = Results::new(Machine::default());
        nothing_yet.run.interrupted = true;
        match has_placeholder.then(|| nothing_yet.save(&folder.path)) {
            Some(Err(error)) => {
                folder.release();
                bail!("{error}; choose another --out")
            }
            _ => Ok(folder),
        }
    }

    /// Leaves things as they were before the claim, for a run that measured nothing.
    pub(super) fn release(self) {
        // What cannot be removed holds no results, and does no harm.
        if self.has_placeholder {
            let _ = fs::remove_file(self.path.join(FILE_NAME));
        }
        if self.is_new {
            let _ = fs::remove_dir(&self.path);
        }
    }
}

/// A folder for the report of `inputs`. A run's own report may be replaced without asking.
pub(super) fn for_report(output: &Output, inputs: &[PathBuf]) -> Result<PathBuf> {
    let real = |path: &Path| path.canonicalize().ok();
    let is_own = match (&output.out, inputs) {
        (Some(out), [input]) => real(input)
            .is_some_and(|input| [real(out), real(&out.join(FILE_NAME))].contains(&Some(input))),
        _ => false,
    };
    writable(output, output.force || is_own)
}

fn writable(output: &Output, may_replace: bool) -> Result<PathBuf> {
    let Some(folder) = &output.out else { return new_folder() };
    // A full disk still takes an empty file.
    let probe = |()| tempfile::NamedTempFile::new_in(folder)?.write_all(b"probe");
    fs::create_dir_all(folder).and_then(probe).map_err(|cause| {
        let folder = folder.display();
        anyhow!("cannot write to --out {folder}: {cause}; name a folder that you may write to")
    })?;
    let mut names = [FILE_NAME].into_iter().chain(report::FILE_NAMES);
    match names.find(|name| folder.join(name).exists()) {
        Some(name) if !may_replace => bail!(
            "{} already exists; choose another --out, or add --force to replace it",
            folder.join(name).display()
        ),
        _ => Ok(folder.clone()),
    }
}

fn new_folder() -> Result<PathBuf> {
    new_folder_in(Path::new("results")).or_else(|cause| {
        note(format_args!("warning: cannot write to results/ ({cause}); using a temporary folder"));
        let folder =
            tempfile::Builder::new().prefix("ipc-bench-").tempdir_in(ipc_core::temporary_folder()?);
        Ok(folder.context("cannot make a folder for the results; name one with --out")?.keep())
    })
}

/// Makes a folder that is named after the time, in UTC.
fn new_folder_in(parent: &Path) -> io::Result<PathBuf> {
    fs::create_dir_all(parent)?;
    let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace(':', "");
    let (mut folder, mut number) = (parent.join(&time), 1);
    loop {
        match fs::create_dir(&folder) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
            outcome => return outcome.map(|()| folder),
        }
        folder = parent.join(format!("{time}-{number}"));
    }
}
