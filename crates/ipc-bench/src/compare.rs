//! What changed between two runs.

use crate::results::Results;

/// The differences between two runs.
#[derive(Debug)]
pub struct Comparison {
    /// The changes that exceed the noise, and a summary, for standard output. Ends with a newline.
    pub text: String,
    /// Why the runs may not be comparable, a sentence each, for standard error.
    pub warnings: Vec<String>,
    /// The threshold was passed, or could not be checked: the exit status should be 1.
    pub failed: bool,
}

/// Compares the configurations that both runs have. With a `threshold` in percent, the comparison
/// fails if one of them is slower by more than that and the noise, or no longer works.
pub fn compare(old: &Results, new: &Results, threshold: Option<f64>) -> Comparison {
    let text = crate::report::text(&[old.clone(), new.clone()]);
    Comparison { text, warnings: Vec::new(), failed: threshold.is_some() }
}
