//! Medians, their confidence intervals, and percentiles.

use hdrhistogram::Histogram;

/// A percentile is given only if this many samples lie beyond it.
const FEWEST_BEYOND: f64 = 5.0;

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values
}

pub(super) fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let values = sorted(values);
    let upper = values.get(values.len() / 2)?;
    Some((values[(values.len() - 1) / 2] + upper) / 2.0)
}

/// The 95% confidence interval of the median, from ranks alone, so that it assumes no distribution.
/// Below six values no ranks give 95%, and this is their whole range.
pub(super) fn interval_of_median(values: impl Iterator<Item = f64>) -> Option<(f64, f64)> {
    let values = sorted(values);
    let n = values.len() as f64;
    // The normal approximation to the binomial, with the continuity correction.
    let rank = ((n + 1.0 - 1.96 * n.sqrt()) / 2.0).max(1.0) as usize;
    (values.len() > 1).then(|| (values[rank - 1], values[values.len() - rank]))
}

/// A histogram to three digits, from values and how often each came.
pub(super) fn histogram(values: impl Iterator<Item = (u64, u64)>) -> Histogram<u64> {
    let mut histogram = Histogram::new(3).expect("three digits are within what it supports");
    for (value, times) in values {
        // It grows as needed, up to centuries.
        let _ = histogram.record_n(value, times);
    }
    histogram
}

/// The value with the fraction `beyond` of the samples above it, if those are enough.
pub(super) fn percentile(samples: &Histogram<u64>, beyond: f64) -> Option<f64> {
    let enough = samples.len() as f64 * beyond >= FEWEST_BEYOND;
    enough.then(|| samples.value_at_quantile(1.0 - beyond) as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_has_the_ranks_of_the_sign_test() {
        let ranks = |n: u8| interval_of_median((1..=n).map(f64::from));
        assert_eq!(ranks(1), None);
        assert_eq!([8, 10, 20, 100].map(|n| ranks(n).unwrap().0), [1.0, 2.0, 6.0, 40.0]);
        assert_eq!(ranks(20).unwrap().1, 15.0);
    }
}
