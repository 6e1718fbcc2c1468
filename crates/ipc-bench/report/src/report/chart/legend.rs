//! The names of the series: beside a wide plot, each near its line, and under a narrow one.

use super::canvas::{Anchor, Canvas, MARGIN, NAME_WIDTH};

/// The space to the right of a wide plot.
const WIDTH: f64 = NAME_WIDTH + 48.0;
const LINE: f64 = 17.0;

#[derive(Debug)]
pub(super) struct Legend {
    /// The right edge of the plot.
    pub edge: f64,
    /// Where each series has its marker and name.
    pub places: Vec<(f64, f64)>,
    bottom: f64,
}

impl Legend {
    pub fn plot_edge(canvas: &Canvas) -> f64 {
        canvas.width - MARGIN - if canvas.wide { WIDTH } else { 6.0 }
    }

    /// `wanted` holds the height at which each series would have its name, from the top down.
    /// `below` is the first free height under the plot.
    pub fn new(canvas: &Canvas, wanted: &[f64], (top, bottom): (f64, f64), below: f64) -> Self {
        let edge = Self::plot_edge(canvas);
        let places: Vec<_> = if canvas.wide {
            spread(wanted, top, bottom).into_iter().map(|y| (edge + 38.0, y)).collect()
        } else {
            let lines = wanted.len().div_ceil(2);
            let x = |index: usize| {
                MARGIN + 8.0 + (index / lines) as f64 * (canvas.width / 2.0 - MARGIN)
            };
            let y = |index: usize| below + 12.0 + (index % lines) as f64 * LINE;
            (0..wanted.len()).map(|index| (x(index), y(index))).collect()
        };
        let bottom = places.iter().map(|(_, y)| y + 12.0).fold(below, f64::max);
        Self { edge, places, bottom }
    }

    pub fn entry(&self, canvas: &mut Canvas, index: usize, transport: &str, name: &str) {
        let (x, y) = self.places[index];
        canvas.marker((x, y), transport, true, name);
        canvas.name((x + 10.0, y), Anchor::Start, name);
        canvas.bottom = self.bottom;
    }
}

/// Moves rising heights apart, as little as possible, until each has a line of its own. Those that
/// collide become a block, centred on what its members want.
fn spread(wanted: &[f64], top: f64, bottom: f64) -> Vec<f64> {
    // A block is its number of lines, and the sum of the tops that each of them asks for.
    let start =
        |(lines, sum): (f64, f64)| (sum / lines).min(bottom - (lines - 1.0) * LINE).max(top);
    let mut blocks: Vec<(f64, f64)> = Vec::new();
    for &height in wanted {
        let mut block = (1.0, height);
        while let Some(&above) = blocks.last().filter(|&&b| start(b) + b.0 * LINE > start(block)) {
            blocks.pop();
            block = (above.0 + block.0, above.1 + block.1 - block.0 * above.0 * LINE);
        }
        blocks.push(block);
    }
    let lines =
        |block: (f64, f64)| (0..block.0 as u32).map(move |i| start(block) + f64::from(i) * LINE);
    blocks.into_iter().flat_map(lines).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_move_only_when_they_collide() {
        assert_eq!(spread(&[10.0, 100.0, 100.0, 100.0], 0.0, 300.0), [10.0, 83.0, 100.0, 117.0]);
        assert_eq!(spread(&[0.0, 1.0, 299.0, 300.0], 0.0, 300.0), [0.0, 17.0, 283.0, 300.0]);
    }
}
