//! The CPU quota of a container: the limits of this process's cgroup and of those above it.

use std::fs;
use std::path::{Path, PathBuf};

/// The cgroups that limit this process's CPU time.
#[derive(Debug)]
pub(crate) struct Quota {
    /// Each one's folder, and the cores' worth of time that it allows.
    limits: Vec<(PathBuf, f64)>,
}

impl Quota {
    /// It has no limits on a system without cgroups.
    pub(crate) fn here() -> Self {
        Self::under(Path::new("/"))
    }

    fn under(root: &Path) -> Self {
        let memberships = fs::read_to_string(root.join("proc/self/cgroup")).unwrap_or_default();
        let mut limits = Vec::new();
        for line in memberships.lines() {
            let [_, controllers, group] = line.splitn(3, ':').collect::<Vec<_>>()[..] else {
                continue;
            };
            let mount = match controllers {
                "" => root.join("sys/fs/cgroup"),
                _ if controllers.split(',').any(|name| name == "cpu") => {
                    root.join("sys/fs/cgroup/cpu")
                }
                _ => continue,
            };
            // A container may see its own group at the top of the mount, and nothing at its path.
            let folders = Path::new(group.trim_start_matches('/')).ancestors();
            let folders = folders.map(|group| mount.join(group));
            limits.extend(folders.filter_map(|folder| Some((folder.clone(), limit(&folder)?))));
        }
        Self { limits }
    }

    /// The tightest limit, in cores.
    pub(crate) fn cores(&self) -> Option<f64> {
        self.limits.iter().map(|&(_, cores)| cores).reduce(f64::min)
    }

    /// The periods so far in which a limit was reached and the group's processes were stopped.
    pub(crate) fn throttled_periods(&self) -> Option<u64> {
        let counts = self.limits.iter().filter_map(|(folder, _)| {
            let statistics = fs::read_to_string(folder.join("cpu.stat")).ok()?;
            statistics.lines().find_map(|line| line.strip_prefix("nr_throttled ")?.parse().ok())
        });
        counts.reduce(u64::saturating_add)
    }
}

/// Without a limit, the quota is `max` in version 2 of cgroups and -1 in version 1.
fn limit(folder: &Path) -> Option<f64> {
    let read = |name: &str| fs::read_to_string(folder.join(name)).ok();
    let text = read("cpu.max")
        .or_else(|| Some(read("cpu.cfs_quota_us")? + &read("cpu.cfs_period_us")?))?;
    let mut numbers = text.split_whitespace().map(|word| word.parse::<u64>().ok());
    Some(numbers.next()?? as f64 / numbers.next()??.max(1) as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(files: &[(&str, &str)]) -> (Option<f64>, Option<u64>) {
        let root = crate::machine::tree_of(files);
        let quota = Quota::under(root.path());
        (quota.cores(), quota.throttled_periods())
    }

    #[test]
    fn the_tightest_limit_above_this_process_counts() {
        let files = [
            ("proc/self/cgroup", "0::/pod/box\n"),
            ("sys/fs/cgroup/pod/box/cpu.max", "max 100000\n"),
            ("sys/fs/cgroup/pod/cpu.max", "150000 100000\n"),
            ("sys/fs/cgroup/pod/cpu.stat", "nr_periods 90\nnr_throttled 7\n"),
            ("sys/fs/cgroup/cpu.max", "400000 100000\n"),
        ];
        assert_eq!(read(&files), (Some(1.5), Some(7)));
        assert_eq!(read(&files[..2]), (None, None));
    }

    #[test]
    fn version_1_is_read_where_a_container_mounts_it() {
        for (quota, cores) in [("50000\n", Some(0.5)), ("-1\n", None)] {
            let files = [
                ("proc/self/cgroup", "3:cpuset:/\n2:cpu,cpuacct:/docker/4f\n0::/\n"),
                ("sys/fs/cgroup/cpu/cpu.cfs_quota_us", quota),
                ("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"),
            ];
            assert_eq!(read(&files).0, cores);
        }
    }
}
