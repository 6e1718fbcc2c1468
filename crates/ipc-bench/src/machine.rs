//! The machine and the build that a run was made on. Nothing here names a host or a user.

#[cfg(test)]
mod fake_root;
mod quota;
mod sys;

pub(crate) use self::quota::Quota;
use crate::results::Machine;

/// Describes this machine and this build, for a run on `cores` (see [`Machine::cores`]).
/// `pinning` is what the system offers: a caller whose request was refused corrects it.
pub(crate) fn detect(cores: &[usize]) -> Machine {
    let debug = cfg!(debug_assertions) || option_env!("IPC_BENCH_OPT_LEVEL") == Some("0");
    Machine {
        arch: Some(std::env::consts::ARCH.to_owned()),
        cores: cores.to_vec(),
        shared_cpu: crate::cores::has_repeats(cores),
        os: Some(std::env::consts::OS.to_owned()),
        compiler: option_env!("IPC_BENCH_COMPILER").map(str::to_owned),
        profile: Some(if debug { "debug" } else { "release" }.to_owned()),
        ..sys::describe(cores)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cpu_named_twice_is_shared() {
        assert!(detect(&[0, 1, 2, 0]).shared_cpu);
        assert!(!detect(&[0, 1]).shared_cpu);
    }
}
