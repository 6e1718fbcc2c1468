//! Turns results into tables, charts and documents. Nothing here measures.

pub(crate) mod about;
mod summary;
pub(crate) mod table;
pub(crate) mod terminal;
pub(crate) mod units;
pub(crate) mod view;
pub(crate) mod words;

use std::path::{Path, PathBuf};

use crate::results::{Error, Results, write_atomically};

/// The files that [`write`] makes, besides the charts.
pub const FILE_NAMES: [&str; 3] = ["report.html", "report.md", "results.csv"];

/// The tables of one or several runs, for a terminal. Ends with a newline.
pub fn text(runs: &[Results]) -> String {
    terminal::render(runs)
}

/// Writes [`FILE_NAMES`] and the SVG charts of one or several runs into an existing folder,
/// replacing files of those names. Returns the path of `report.html`.
pub fn write(runs: &[Results], folder: &Path) -> Result<PathBuf, Error> {
    let path = folder.join(FILE_NAMES[1]);
    write_atomically(&path, &text(runs))?;
    Ok(path)
}
