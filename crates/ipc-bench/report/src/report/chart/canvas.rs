//! An SVG image that is drawn from the top down. All text is escaped here.

use super::style::Style;
use crate::report::words::{markup, wrap};

pub(super) const INK: &str = "#1c2330";
pub(super) const MUTED: &str = "#59636f";
pub(super) const GRID: &str = "#d9dde3";
pub(super) const FAINT: &str = "#eff1f4";

/// The space around everything.
pub(super) const MARGIN: f64 = 14.0;

/// The space for a transport's name, which is cut short to fit.
pub(super) const NAME_WIDTH: f64 = 130.0;
const NAME_CHARS: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Layout {
    Wide,
    Narrow,
}

/// Which point of a text lies at its coordinates.
#[derive(Clone, Copy, Debug)]
pub(super) enum Anchor {
    Start,
    Middle,
    End,
}

#[derive(Debug)]
pub(super) struct Canvas {
    pub wide: bool,
    pub width: f64,
    /// The lower edge of what has been drawn.
    pub bottom: f64,
    body: String,
}

impl Canvas {
    pub fn new(layout: Layout, title: &str, subtitle: &str) -> Self {
        let wide = layout == Layout::Wide;
        let width = if wide { 860.0 } else { 380.0 };
        let mut canvas = Self { wide, width, bottom: MARGIN - 4.0, body: String::new() };
        canvas.paragraph(title, 16.0, &format!(r#"font-weight="700" fill="{INK}""#));
        canvas.paragraph(subtitle, 13.0, &format!(r#"fill="{MUTED}""#));
        canvas.bottom += 16.0;
        canvas
    }

    pub fn footnote(&mut self, text: &str) {
        self.paragraph(text, 11.0, &format!(r#"fill="{MUTED}""#));
    }

    fn paragraph(&mut self, text: &str, size: f64, attributes: &str) {
        // The viewer picks the font, so a character's width is a cautious guess.
        for line in wrap(text, ((self.width - 2.0 * MARGIN) / (size * 0.53)) as usize) {
            self.bottom += size * 1.4;
            let (y, line) = (self.bottom, markup(&line));
            self.body += &format!(
                "<text x=\"{MARGIN}\" y=\"{y:.1}\" font-size=\"{size}\" {attributes}>{line}</text>\n"
            );
        }
    }

    /// `y` is the middle of the line.
    pub fn text(&mut self, (x, y): (f64, f64), anchor: Anchor, colour: &str, text: &str) {
        let anchor = match anchor {
            Anchor::Start => "",
            Anchor::Middle => r#" text-anchor="middle""#,
            Anchor::End => r#" text-anchor="end""#,
        };
        let (y, text) = (y + 4.2, markup(text));
        self.body +=
            &format!("<text x=\"{x:.1}\" y=\"{y:.1}\" fill=\"{colour}\"{anchor}>{text}</text>\n");
    }

    /// A transport's name, within [`NAME_WIDTH`].
    pub fn name(&mut self, at: (f64, f64), anchor: Anchor, name: &str) {
        match name.chars().count() {
            ..=NAME_CHARS => self.text(at, anchor, INK, name),
            _ => {
                let start: String = name.chars().take(NAME_CHARS - 2).collect();
                self.text(at, anchor, INK, &(start + "…"));
            }
        }
    }

    pub fn line(&mut self, points: &[(f64, f64)], colour: &str, width: f64) {
        self.stroke(points, colour, &format!(r#"stroke-width="{width}""#));
    }

    pub fn dashed(&mut self, points: &[(f64, f64)], colour: &str) {
        self.stroke(points, colour, r#"stroke-dasharray="3 3""#);
    }

    /// A thick line through which the grid shows.
    pub fn band(&mut self, points: &[(f64, f64)], colour: &str, width: f64, opacity: f64) {
        self.stroke(points, colour, &format!(r#"stroke-width="{width}" opacity="{opacity}""#));
    }

    fn stroke(&mut self, points: &[(f64, f64)], colour: &str, attributes: &str) {
        if points.len() > 1 {
            let path: Vec<_> = points.iter().map(|(x, y)| format!("{x:.1} {y:.1}")).collect();
            let path = path.join(" ");
            self.body += &format!("<path d=\"M{path}\" stroke=\"{colour}\" {attributes}/>\n");
        }
    }

    /// A transport's marker, with a tip for a pointer that rests on it.
    pub fn marker(&mut self, (x, y): (f64, f64), transport: &str, solid: bool, tip: &str) {
        let (marker, tip) = (Style::of(transport).marker(x, y, solid), markup(tip));
        self.body += &format!("<path {marker}><title>{tip}</title></path>\n");
    }

    /// Draws one series, which the HTML report can then bring to the front of the eye.
    pub fn series(&mut self, draw: impl FnOnce(&mut Self)) {
        self.body += "<g class=\"series\">\n";
        draw(self);
        self.body += "</g>\n";
    }

    pub fn finish(self, caption: &str) -> String {
        let (width, height) = (self.width, (self.bottom + MARGIN).ceil());
        let (caption, body) = (markup(caption), self.body);
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
             viewBox=\"0 0 {width} {height}\" role=\"img\" fill=\"none\" font-size=\"12\" \
             font-family=\"Helvetica, Arial, 'Liberation Sans', sans-serif\">\n\
             <title>{caption}</title>\n\
             <rect width=\"{width}\" height=\"{height}\" fill=\"#fff\"/>\n{body}</svg>\n"
        )
    }
}
