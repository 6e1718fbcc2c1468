//! The report as one page, with no script and nothing to fetch.

use super::chart::{Layout, swatch};
use super::document::{Block, TITLE};
use super::table::Table;
use super::words::markup;

pub(super) fn render(blocks: &[Block]) -> String {
    let link = |(index, block): (usize, &Block)| match block {
        Block::Heading(2, text) => Some(format!("<a href=\"#s{index}\">{}</a>\n", markup(text))),
        _ => None,
    };
    let contents: String = blocks.iter().enumerate().filter_map(link).collect();
    let style = include_str!("style.css");
    format!(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>{TITLE}</title>\n<style>\n{style}</style>\n</head>\n\
         <body>\n<main>\n<h1>{TITLE}</h1>\n{}</main>\n</body>\n</html>\n",
        body(blocks, &contents)
    )
}

fn body(blocks: &[Block], contents: &str) -> String {
    let render = |(index, block): (usize, &Block)| match block {
        Block::Heading(2, text) => format!("<h2 id=\"s{index}\">{}</h2>\n", markup(text)),
        Block::Heading(level, text) => format!("<h{level}>{}</h{level}>\n", markup(text)),
        Block::Byline(text) => format!("<p class=\"byline\">{}</p>\n", markup(text)),
        Block::Facts(facts) => definitions(facts),
        Block::Caveats(caveats) => list("caveats", caveats),
        Block::Contents => format!("<nav>\n{contents}</nav>\n"),
        Block::Chart(chart) => format!(
            "<figure class=\"wide\">{}</figure>\n<figure class=\"narrow\">{}</figure>\n",
            chart.svg(Layout::Wide),
            chart.svg(Layout::Narrow)
        ),
        Block::Table(content) => table(content),
        Block::Folded(line, blocks) => {
            let (line, body) = (markup(line), body(blocks, contents));
            format!("<details>\n<summary>{line}</summary>\n{body}</details>\n")
        }
    };
    blocks.iter().enumerate().map(render).collect()
}

fn definitions(pairs: &[(&str, String)]) -> String {
    let pair = |(term, text): &(&str, String)| {
        format!("<dt>{}</dt><dd>{}</dd>\n", markup(term), markup(text))
    };
    wrapped("dl", "facts", pairs.iter().map(pair).collect())
}

fn list(class: &str, items: &[String]) -> String {
    wrapped("ul", class, items.iter().map(|item| format!("<li>{}</li>\n", markup(item))).collect())
}

/// Nothing, if there is nothing inside.
fn wrapped(tag: &str, class: &str, inner: String) -> String {
    if inner.is_empty() { inner } else { format!("<{tag} class=\"{class}\">\n{inner}</{tag}>\n") }
}

fn table(table: &Table) -> String {
    let mut out = format!("<p class=\"caption\">{}</p>\n", markup(&table.title));
    if !table.lines.is_empty() {
        out += "<div class=\"scroll\" tabindex=\"0\"><table>\n<thead><tr>";
        out += &format!("<th>{}</th>", table.first_heading());
        out.extend(table.columns.iter().map(|column| format!("<th>{}</th>", markup(column))));
        out += "</tr></thead>\n<tbody>\n";
        for line in &table.lines {
            let swatch = table.first_column.map_or_else(|| swatch(&line.name), |_| String::new());
            out += &format!("<tr><th>{swatch}{}</th>", markup(&line.name));
            for cell in &line.cells {
                let class = if cell.best { " class=\"best\"" } else { "" };
                out += &format!("<td{class}>{}</td>", markup(&cell.text));
            }
            out += "</tr>\n";
        }
        out += "</tbody>\n</table></div>\n";
    }
    out + &list("notes", &table.notes)
}
