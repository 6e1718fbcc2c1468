//! Sorts rounds by how far apart the two cores were, which the floor tells.

use crate::results::Placement;

/// Floors within this factor of each other count as the same.
const SAME: f64 = 1.3;
/// A placement that has fewer rounds than this, or a smaller share of them, is taken for noise.
const FEWEST_ROUNDS: usize = 3;
const SMALLEST_SHARE: f64 = 0.01;

/// The floor during a round, unless it moved between the measurements `before` and `after`.
pub(super) fn steady(before: f64, after: f64) -> Option<f64> {
    (distance(before, after) <= SAME).then_some((before + after) / 2.0)
}

fn distance(a: f64, b: f64) -> f64 {
    a.max(b) / a.min(b)
}

/// The placements of a run, the one with the most rounds first.
#[derive(Debug, Default)]
pub(super) struct Placements(pub(super) Vec<Placement>);

impl Placements {
    /// Takes the densest cluster of `floors`, then the densest of the rest, and so on.
    pub(super) fn find(floors: impl Iterator<Item = f64>) -> Self {
        let mut floors: Vec<f64> = floors.collect();
        floors.sort_by(f64::total_cmp);
        let fewest = FEWEST_ROUNDS.max((floors.len() as f64 * SMALLEST_SHARE) as usize);
        let mut found = Vec::new();
        while let Some(floor_ns) = densest(&floors) {
            let before = floors.len();
            floors.retain(|&floor| distance(floor, floor_ns) > SAME);
            let rounds = before - floors.len();
            if rounds < fewest && !found.is_empty() {
                break;
            }
            found.push(Placement { floor_ns, rounds: rounds as u64 });
        }
        found.sort_by_key(|placement| std::cmp::Reverse(placement.rounds));
        Self(found)
    }

    /// The index of the placement that `floor` belongs to.
    pub(super) fn of(&self, floor: f64) -> Option<usize> {
        self.0.iter().position(|placement| distance(placement.floor_ns, floor) <= SAME)
    }
}

/// The median of the longest run of `sorted` that spans no more than [`SAME`].
fn densest(sorted: &[f64]) -> Option<f64> {
    let run = |from: usize| from..sorted.partition_point(|&floor| floor <= sorted[from] * SAME);
    let longest = (0..sorted.len()).map(run).max_by_key(ExactSizeIterator::len)?;
    Some(sorted[longest.start + longest.len() / 2])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn near_and_far_are_told_apart_and_a_stray_floor_is_neither() {
        let near = (0..10).map(|i| 58.0 + f64::from(i));
        let far = (0..30).map(|i| 235.0 + f64::from(i));
        let placements = Placements::find(near.chain(far).chain([130.0]));
        let rounds: Vec<_> = placements.0.iter().map(|placement| placement.rounds).collect();
        assert_eq!(rounds, [30, 10]);
        assert_eq!(
            [250.0, 62.0, 130.0].map(|floor| placements.of(floor)),
            [Some(0), Some(1), None]
        );
    }

    #[test]
    fn one_round_is_a_placement_and_none_is_not() {
        assert_eq!(Placements::find([62.0].into_iter()).of(60.0), Some(0));
        assert!(Placements::find([].into_iter()).0.is_empty());
    }

    #[test]
    fn a_round_during_which_the_cores_moved_has_no_floor() {
        assert_eq!(steady(60.0, 64.0), Some(62.0));
        assert_eq!(steady(62.0, 250.0), None);
    }
}
