//! Turns results into tables, charts and documents. Nothing here measures.

pub(crate) mod about;
mod chart;
mod document;
mod html;
mod markdown;
mod phrases;
mod sheet;
mod summary;
mod sweep;
pub(crate) mod table;
pub(crate) mod terminal;
#[cfg(test)]
mod tests;
pub mod units;
pub(crate) mod view;
pub(crate) mod words;

use std::path::{Path, PathBuf};
use std::{fs, io};

pub use self::terminal::{Detail, render as text};
use crate::results::{Error, Results, write_atomically};

/// The files that [`write()`] makes, besides the charts.
pub const FILE_NAMES: [&str; 3] = ["report.html", "report.md", "results.csv"];

/// What came of writing a report.
#[derive(Debug)]
pub struct Written {
    /// The path of `report.html`, if that was written.
    pub page: Option<PathBuf>,
    /// One for each file that could not be written or removed.
    pub errors: Vec<Error>,
}

/// Writes [`FILE_NAMES`] and the SVG charts of one or several runs into an existing folder,
/// replacing files of those names and the charts of the report that was there. A file that cannot
/// be written does not stop the others.
pub fn write(runs: &[Results], folder: &Path) -> Written {
    let [page, text, sheet] = FILE_NAMES.map(|name| folder.join(name));
    let sections: Vec<_> = runs.iter().map(view::sections).collect();
    let blocks = document::build(runs, &sections);
    // Left in place, an earlier chart would pass for one of these results. An earlier report
    // that cannot be read names no charts.
    let earlier = fs::read_to_string(&text).unwrap_or_default();
    let mut outcomes: Vec<_> =
        markdown::chart_names(&earlier).map(|name| remove(folder.join(name))).collect();
    for chart in document::charts(&blocks) {
        outcomes.push(write_atomically(&folder.join(&chart.name), chart.svg(chart::Layout::Wide)));
    }
    let lines = sheet::render(runs).map_err(|error| Error::Write(sheet.clone(), error));
    outcomes.push(lines.and_then(|lines| write_atomically(&sheet, lines)));
    outcomes.push(write_atomically(&text, markdown::render(&blocks)));
    let page_outcome = write_atomically(&page, html::render(&blocks));
    Written {
        page: page_outcome.is_ok().then_some(page),
        errors: outcomes.into_iter().chain([page_outcome]).filter_map(Result::err).collect(),
    }
}

fn remove(file: PathBuf) -> Result<(), Error> {
    match fs::remove_file(&file) {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(Error::Write(file, cause)),
        _ => Ok(()),
    }
}
