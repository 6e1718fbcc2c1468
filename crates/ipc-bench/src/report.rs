//! Turns results into tables, charts and documents. Nothing here measures.

pub(crate) mod about;
mod chart;
mod document;
mod html;
mod markdown;
mod sheet;
mod summary;
pub(crate) mod table;
pub(crate) mod terminal;
#[cfg(test)]
mod tests;
pub(crate) mod units;
pub(crate) mod view;
pub(crate) mod words;

use std::fs;
use std::path::{Path, PathBuf};

use crate::results::{Error, Results, write_atomically};

/// The files that [`write`] makes, besides the charts.
pub(crate) const FILE_NAMES: [&str; 3] = ["report.html", "report.md", "results.csv"];

/// The tables of one or several runs, for a terminal. Ends with a newline.
pub(crate) fn text(runs: &[Results]) -> String {
    terminal::render(runs)
}

/// Writes [`FILE_NAMES`] and the SVG charts of one or several runs into an existing folder,
/// replacing files of those names and the charts of the report that was there. Returns the path of
/// `report.html`.
pub(crate) fn write(runs: &[Results], folder: &Path) -> Result<PathBuf, Error> {
    let [page, text, sheet] = FILE_NAMES.map(|name| folder.join(name));
    let sections: Vec<_> = runs.iter().map(view::sections).collect();
    let blocks = document::build(runs, &sections);
    // Left in place, an earlier chart would pass for one of these results.
    for name in markdown::chart_names(&fs::read_to_string(&text).unwrap_or_default()) {
        let _ = fs::remove_file(folder.join(name));
    }
    for chart in document::charts(&blocks) {
        write_atomically(&folder.join(&chart.name), chart.svg(chart::Layout::Wide))?;
    }
    let lines = sheet::render(runs).map_err(|error| Error::Write(sheet.clone(), error))?;
    write_atomically(&sheet, lines)?;
    write_atomically(&text, markdown::render(&blocks))?;
    write_atomically(&page, html::render(&blocks))?;
    Ok(page)
}
