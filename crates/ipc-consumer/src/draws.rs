//! Seeded lengths and times. They are drawn before the clock starts, and looked up by a message's
//! sequence number, so both sides and all transports get the same ones.
//!
//! The series has 4,096 draws. Each 64 of them cover the whole distribution, so a short round has
//! the same mean as a long one.

use crate::shape::SHORTEST_VARIED;

/// The series repeats after this many, which is more than a branch predictor learns.
const PERIOD: usize = 4096;
/// Stratified sampling: the distribution is cut into this many equally likely ranges, and each run
/// of this many draws takes one from each, in a random order.
const STRATA: usize = 64;

/// Uniform numbers: the high bits of Knuth's 64-bit linear congruential generator.
pub fn random(mut seed: u64) -> impl FnMut() -> u32 {
    move || {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (seed >> 32) as u32
    }
}

/// A number for each sequence number.
#[derive(Debug)]
pub(crate) struct Draws(Box<[u32]>);

impl Draws {
    /// Always `value`.
    pub(crate) fn fixed(value: usize) -> Self {
        Self(Box::new([value as u32]))
    }

    /// Log-uniform, from [`SHORTEST_VARIED`] up to `longest`.
    pub(crate) fn lengths(seed: u64, longest: usize) -> Self {
        let (low, high) = (SHORTEST_VARIED as u64, longest as u64);
        if high <= low {
            return Self::fixed(longest);
        }
        // Square roots round alike on every machine, which `powf` does not. The two sides of a run
        // may be on different ones.
        let roots = std::iter::successors(Some((high + 1) as f64 / low as f64), |r| Some(r.sqrt()));
        let roots: Vec<f64> = roots.skip(1).take(u32::BITS as usize).collect();
        Self::from_fractions(seed, |fraction| {
            let bits = (0..u32::BITS).rev().map(|bit| fraction >> bit & 1 == 1);
            let power: f64 =
                roots.iter().zip(bits).filter(|pair| pair.1).map(|pair| pair.0).product();
            ((low as f64 * power) as u64).min(high) as u32
        })
    }

    /// Uniform, from 0 to twice `mean`.
    pub(crate) fn around(seed: u64, mean: u32) -> Self {
        Self::from_fractions(seed, |fraction| {
            ((u64::from(fraction) * u64::from(mean)) >> 31) as u32
        })
    }

    /// `value` gets uniform fractions of 2³².
    fn from_fractions(seed: u64, value: impl Fn(u32) -> u32) -> Self {
        let mut random = random(seed);
        let width = u32::MAX / STRATA as u32;
        let mut draws = Vec::with_capacity(PERIOD);
        for _ in 0..PERIOD / STRATA {
            let mut strata: [u32; STRATA] = std::array::from_fn(|stratum| stratum as u32);
            strata.sort_by_cached_key(|_| random());
            draws.extend(strata.map(|stratum| value(stratum * width + random() / STRATA as u32)));
        }
        Self(draws.into())
    }

    #[inline]
    pub(crate) fn is_fixed(&self) -> bool {
        self.0.len() == 1
    }

    #[inline(always)]
    pub(crate) fn at(&self, sequence: u32) -> u32 {
        // The length is a power of two.
        self.0[sequence as usize & (self.0.len() - 1)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_doubling_of_the_length_is_equally_likely() {
        let Draws(lengths) = Draws::lengths(1, 8 << 10);
        assert!(lengths.iter().all(|length| (8..=8 << 10).contains(length)));
        for power in 3..13 {
            let count = lengths.iter().filter(|length| length.ilog2() == power).count();
            assert!(count.abs_diff(PERIOD / 10) < 20, "{count} from 2^{power}");
        }
        assert_ne!(lengths, Draws::lengths(2, 8 << 10).0);
        assert_eq!([0, 4, 8].map(|longest| Draws::lengths(1, longest).at(7)), [0, 4, 8]);
    }

    #[test]
    fn times_reach_twice_the_mean_and_a_short_run_has_that_mean() {
        let Draws(times) = Draws::around(1, 1000);
        assert_eq!((times.iter().min(), times.iter().max()), (Some(&0), Some(&1999)));
        for run in times.chunks(STRATA) {
            assert!((run.iter().sum::<u32>() / STRATA as u32).abs_diff(1000) < 10);
            assert!(!run.is_sorted());
        }
    }
}
