//! Which CPUs the producers and consumers run on.

use ipc_consumer::cpu;
use serde::{Deserialize, Serialize};

/// The CPUs of one producer and its consumer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pair {
    /// The producer's CPU.
    pub producer: usize,
    /// The consumer's CPU.
    pub consumer: usize,
}

impl Pair {
    /// Whether the two take turns on one CPU.
    pub fn is_shared(self) -> bool {
        self.producer == self.consumer
    }

    /// The default for a single pair. Ask before pinning this thread.
    pub fn default_here() -> Self {
        assign(&preferred(), 1)[0]
    }
}

/// The allowed CPUs, one hardware thread of each physical core first. Ask before pinning.
pub(crate) fn preferred() -> Vec<usize> {
    physical_first(&cpu::allowed(), crate::sys::core_of)
}

/// `core_of` names a CPU's physical core, where that is known.
fn physical_first<K: PartialEq>(
    allowed: &[usize],
    core_of: impl Fn(usize) -> Option<K>,
) -> Vec<usize> {
    let cores: Vec<_> = allowed.iter().map(|&cpu| core_of(cpu)).collect();
    let is_first = |&i: &usize| cores[i].is_none() || !cores[..i].contains(&cores[i]);
    let (first, rest): (Vec<_>, Vec<_>) = (0..allowed.len()).partition(is_first);
    first.into_iter().chain(rest).map(|i| allowed[i]).collect()
}

/// Deals `cores`, which must not be empty, out to `pairs` pairs. With too few, each pair shares one
/// CPU: its two sides then take turns, where sides on different crowded CPUs would miss each other.
pub(crate) fn assign(cores: &[usize], pairs: usize) -> Vec<Pair> {
    let pair = |i: usize| match cores.len() >= 2 * pairs {
        true => Pair { producer: cores[2 * i], consumer: cores[2 * i + 1] },
        false => Pair { producer: cores[i % cores.len()], consumer: cores[i % cores.len()] },
    };
    (0..pairs).map(pair).collect()
}

/// Whether a CPU is named twice.
pub(crate) fn has_repeats(cores: &[usize]) -> bool {
    cores.iter().enumerate().any(|(index, core)| cores[..index].contains(core))
}

/// The CPUs for clients: all of `cores` but the server's, which is the second, unless it is alone.
pub(crate) fn for_clients(cores: &[usize]) -> Vec<usize> {
    cores.iter().take(1).chain(cores.iter().skip(2)).copied().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sibling_threads_come_last() {
        assert_eq!(physical_first(&[0, 1, 2, 3, 5], |cpu| Some(cpu / 2)), [0, 2, 5, 1, 3]);
        assert_eq!(physical_first(&[3, 4], |_| None::<()>), [3, 4]);
    }

    #[test]
    fn with_too_few_cores_each_pair_shares_one() {
        let flat = |pairs: Vec<Pair>| -> Vec<_> {
            pairs.iter().flat_map(|pair| [pair.producer, pair.consumer]).collect()
        };
        assert_eq!(flat(assign(&[4, 5, 6, 7], 2)), [4, 5, 6, 7]);
        assert_eq!(flat(assign(&[4, 5], 3)), [4, 4, 5, 5, 4, 4]);
    }
}
