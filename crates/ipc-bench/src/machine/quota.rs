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
        let mounts = fs::read_to_string(root.join("proc/self/mountinfo")).unwrap_or_default();
        let mut limits = Vec::new();
        for line in memberships.lines() {
            let [_, controllers, group] = line.splitn(3, ':').collect::<Vec<_>>()[..] else {
                continue;
            };
            let (kind, usual_mount) = match controllers {
                "" => ("cgroup2", "/sys/fs/cgroup"),
                _ if has_cpu(controllers) => ("cgroup", "/sys/fs/cgroup/cpu"),
                _ => continue,
            };
            // A later mount covers an earlier one.
            let found = mounts.lines().rev().find_map(|mount| locate(group, kind, mount));
            let (mount, below) =
                found.unwrap_or((usual_mount, Path::new(group.trim_start_matches('/'))));
            let mount = root.join(mount.trim_start_matches('/'));
            let folders = below.ancestors().map(|group| mount.join(group));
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

fn has_cpu(controllers: &str) -> bool {
    controllers.split(',').any(|name| name == "cpu")
}

/// The mount point of this `line` of `mountinfo` and the path of `group` below it, if the mount shows
/// that group's CPU limit. A container's mount starts at the container's own group.
fn locate<'a>(group: &'a str, kind: &str, line: &'a str) -> Option<(&'a str, &'a Path)> {
    let (mount, file_system) = line.split_once(" - ")?;
    let [_, _, _, top, point, ..] = Vec::from_iter(mount.split(' '))[..] else { return None };
    let [found, _, options] = Vec::from_iter(file_system.split(' '))[..] else { return None };
    let shows_cpu = found == kind && (kind == "cgroup2" || has_cpu(options));
    shows_cpu.then_some((point, Path::new(group).strip_prefix(top).ok()?))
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
        let root = crate::machine::fake_root::tree_of(files);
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
    fn a_group_nested_in_a_container_is_found_below_its_mount() {
        let mounts = "30 29 0:26 /docker/4f /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n\
            31 29 0:27 /docker/4f /sys/fs/cgroup/cpu,cpuacct rw master:9 - cgroup cgroup rw,cpu,cpuacct\n";
        let files = [
            ("proc/self/cgroup", "3:cpuset:/docker/4f\n2:cpu,cpuacct:/docker/4f/job/step\n"),
            ("proc/self/mountinfo", mounts),
            ("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "200000\n"),
            ("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"),
            ("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us", "50000\n"),
            ("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us", "100000\n"),
            ("sys/fs/cgroup/cpu,cpuacct/job/cpu.stat", "nr_throttled 3\n"),
        ];
        assert_eq!(read(&files), (Some(0.5), Some(3)));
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
