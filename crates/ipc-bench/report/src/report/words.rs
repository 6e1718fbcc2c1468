//! Keeps text from a results file mere text, wherever it is written.

/// One line, with nothing that a terminal would obey or an XML parser refuse.
pub(crate) fn plain(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ")
}

/// For the content of an HTML or SVG element, or an attribute in double quotes.
pub(crate) fn markup(text: &str) -> String {
    html_escape::encode_double_quoted_attribute(&plain(text)).into_owned()
}

/// For a Markdown paragraph, heading or table cell.
pub(crate) fn markdown(text: &str) -> String {
    let chars: Vec<char> = plain(text).trim().chars().collect();
    let in_word = |i: usize| chars.get(i).is_some_and(|c| c.is_alphanumeric());
    let mut out = String::new();
    for (i, &c) in chars.iter().enumerate() {
        match c {
            '<' => out.push_str("&lt;"),
            '>' => out.push_str("&gt;"),
            '&' => out.push_str("&amp;"),
            '_' if i > 0 && in_word(i - 1) && in_word(i + 1) => out.push(c),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '#' | '~' | '$' => out.extend(['\\', c]),
            '-' | '+' if i == 0 => out.extend(['\\', c]),
            _ => out.push(c),
        }
    }
    out
}

/// For a CSV field: a spreadsheet would take some first characters as the start of a formula.
pub(crate) fn spreadsheet(text: &str) -> String {
    let formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    if formula || text.starts_with(['\t', '\r']) { format!("'{text}") } else { text.to_owned() }
}

/// For a file name or an anchor.
pub(crate) fn slug(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut slug = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    slug.truncate(100);
    slug
}

/// Breaks at spaces into lines of at most `width` characters. A longer word gets its own line.
pub(crate) fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in plain(text).split(' ').filter(|word| !word.is_empty()) {
        match lines.last_mut() {
            Some(line) if line.chars().count() + word.chars().count() < width => {
                line.push(' ');
                line.push_str(word);
            }
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}
