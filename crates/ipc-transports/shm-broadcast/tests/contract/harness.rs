//! How a file lists its tests.

pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;
/// A test, with its name.
pub type Test = (&'static str, fn() -> Outcome);

macro_rules! tests {
    ($($function:ident),* $(,)?) => {
        pub const TESTS: &[crate::harness::Test] = &[$((stringify!($function), $function)),*];
    };
}
pub(crate) use tests;
