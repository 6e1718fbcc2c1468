//! The report as Markdown, which refers to the chart files beside it.

use super::chart;
use super::document::{Block, TITLE};
use super::table::{Cell, Table};
use super::words::markdown;

pub(super) fn render(blocks: &[Block]) -> String {
    format!("# {TITLE}\n\n{}", body(blocks))
}

/// The chart files that `report` shows, if [`render`] wrote it.
pub(super) fn chart_names(report: &str) -> impl Iterator<Item = &str> {
    let is_ours = report.lines().next() == Some(&format!("# {TITLE}"));
    let images = report.lines().filter(move |line| is_ours && line.starts_with("!["));
    let targets = images.filter_map(|line| Some(line.strip_suffix(')')?.rsplit_once("](")?.1));
    targets.filter(|target| chart::is_file_name(target))
}

fn body(blocks: &[Block]) -> String {
    let render = |block: &Block| match block {
        Block::Heading(level, text) => format!("{} {}\n", "#".repeat(*level), markdown(text)),
        Block::Byline(text) => format!("{}\n", markdown(text)),
        Block::Facts(pairs) => {
            pairs.iter().map(|(term, text)| format!("- **{term}:** {}\n", markdown(text))).collect()
        }
        Block::Caveats(caveats) => {
            caveats.iter().map(|c| format!("> - {}\n", markdown(c))).collect()
        }
        Block::Contents => String::new(),
        Block::Chart(chart) => format!("![{}]({})\n", markdown(&chart.caption()), chart.name),
        Block::Table(content) => table(content),
        Block::Folded(line, blocks) => {
            format!("<details>\n<summary>{line}</summary>\n\n{}\n</details>\n", body(blocks))
        }
    };
    blocks.iter().map(render).filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")
}

fn table(table: &Table) -> String {
    let mut out = format!("**{}**\n", markdown(&table.title));
    if !table.lines.is_empty() {
        let headings: String =
            table.columns.iter().map(|c| format!(" {} |", markdown(c))).collect();
        out += &format!(
            "\n| {} |{headings}\n|---|{}\n",
            table.first_heading(),
            "--:|".repeat(table.columns.len())
        );
    }
    let cell = |cell: &Cell| {
        let bold = if cell.best { "**" } else { "" };
        format!(" {bold}{}{bold} |", markdown(&cell.text))
    };
    for line in &table.lines {
        let cells: String = line.cells.iter().map(cell).collect();
        out += &format!("| {} |{cells}\n", markdown(&line.name));
    }
    out.extend(table.notes.iter().map(|note| format!("\n{}\n", markdown(note))));
    out
}
