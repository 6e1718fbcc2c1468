//! Logarithmic axes.

/// Maps positive values to pixels. Its ends are 1, 2 or 5 times a power of ten.
#[derive(Clone, Copy, Debug)]
pub(super) struct Axis {
    low: f64,
    high: f64,
    from: f64,
    to: f64,
}

/// A grid line.
#[derive(Debug)]
pub(super) struct Tick {
    pub value: f64,
    pub at: f64,
    pub labelled: bool,
}

/// Every value that a tick can have, rising, with its first digit and its power of ten. Figures
/// past this range are not plausible and never reach a chart.
fn steps() -> impl DoubleEndedIterator<Item = (f64, u8, i32)> {
    let decade =
        |power| [1, 2, 5].map(|digit| (f64::from(digit) * 10f64.powi(power), digit, power));
    (-15..=16).flat_map(decade)
}

impl Axis {
    /// An axis with room for all of `values`, with its low end at the pixel `from`.
    pub fn fitting(values: impl Iterator<Item = f64>, from: f64, to: f64) -> Self {
        let (least, most) = values.fold((f64::MAX, 0.0_f64), |(a, b), v| (a.min(v), b.max(v)));
        let least = least.min(most);
        let mut steps_down = steps().map(|step| step.0).rev();
        let low = steps_down.find(|&step| step <= least / 1.05).unwrap_or(1e-15);
        let high = steps().map(|step| step.0).find(|&step| step >= most * 1.05 && step > low);
        Self { low, high: high.unwrap_or(1e17), from, to }
    }

    /// Values outside the axis stop at its ends.
    pub fn at(&self, value: f64) -> f64 {
        let share =
            (value.max(self.low).min(self.high) / self.low).ln() / (self.high / self.low).ln();
        self.from + share * (self.to - self.from)
    }

    /// Labels are at least `room` pixels apart.
    pub fn ticks(&self, room: f64) -> impl Iterator<Item = Tick> {
        let decade = (self.to - self.from).abs() / (self.high / self.low).log10();
        let every_step = decade * 2f64.log10() >= room || self.high < self.low * 20.0;
        let stride = ((room / decade).ceil() as i32).max(1);
        let axis = *self;
        let inside = steps().filter(move |(value, ..)| (axis.low..=axis.high).contains(value));
        inside.filter(move |(_, digit, _)| *digit == 1 || decade >= 40.0).map(
            move |(value, digit, power)| Tick {
                value,
                at: axis.at(value),
                labelled: every_step || (digit == 1 && power % stride == 0),
            },
        )
    }
}

/// A round figure without its zeros: `1 µs` for `1.00 µs`.
pub(super) fn tick_label(figure: &str) -> String {
    let (number, unit) = figure.split_once(' ').unwrap_or((figure, ""));
    let trimmed = number.trim_end_matches('0').trim_end_matches('.');
    format!("{} {unit}", if number.contains('.') { trimmed } else { number }).trim_end().to_owned()
}
