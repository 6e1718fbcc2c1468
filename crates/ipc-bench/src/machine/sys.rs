//! What each operating system tells about the machine.

use crate::results::{Cache, Machine, Pinning};

/// The fields that depend on the operating system. Nothing here calls one directly, so all three
/// are compiled everywhere.
pub(super) fn describe(cores: &[usize]) -> Machine {
    match std::env::consts::OS {
        "linux" => linux(std::path::Path::new("/"), cores),
        "macos" => macos(),
        "windows" => windows(cores),
        _ => Machine { pinning: Some(Pinning::Hint), ..Machine::default() },
    }
}

fn linux(root: &std::path::Path, cores: &[usize]) -> Machine {
    let read = |path: &str| {
        let text = std::fs::read_to_string(root.join(path)).ok()?;
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    };
    let of_cpu = |cpu: usize, path: &str| read(&format!("sys/devices/system/cpu/cpu{cpu}/{path}"));
    let cpuinfo = read("proc/cpuinfo").unwrap_or_default();
    let values = |key: &'static str| {
        let pairs = cpuinfo.lines().filter_map(|line| line.split_once(':'));
        pairs.filter(move |(name, _)| name.trim() == key).map(|(_, value)| value.trim())
    };
    let value = |key| values(key).next();
    let first = cores.first().copied().unwrap_or(0);

    let cache = |index: usize| {
        let field = |name: &str| of_cpu(first, &format!("cache/index{index}/{name}"));
        let kind = match field("type")?.as_str() {
            "Data" => "d",
            "Instruction" => "i",
            _ => "",
        };
        let kilobytes: u64 = field("size")?.strip_suffix('K')?.parse().ok()?;
        Some(Cache { name: format!("L{}{kind}", field("level")?), bytes: kilobytes * 1024 })
    };
    // ARM kernels give numbers in place of a name.
    let arm = || Some(format!("ARM {} part {}", value("CPU implementer")?, value("CPU part")?));
    // Only x86 has the flag.
    let virtualised = value("flags").map(|flags| flags.split(' ').any(|f| f == "hypervisor"));
    let clocks = read("sys/devices/system/clocksource/clocksource0/available_clocksource");
    let by_clock = [("kvm", "kvm"), ("hyperv", "hyper-v"), ("xen", "xen")]
        .into_iter()
        .find(|(clock, _)| clocks.as_deref().is_some_and(|clocks| clocks.contains(clock)));

    Machine {
        cpu: value("model name").map(str::to_owned).or_else(arm),
        logical_cpus: Some(values("processor").count()).filter(|&count| count > 0),
        caches: (0..8).filter_map(cache).collect(),
        siblings: siblings(cores, |cpu| of_cpu(cpu, "topology/thread_siblings_list")),
        pinning: Some(Pinning::Strict),
        kernel: read("proc/sys/kernel/osrelease"),
        hypervisor: read("sys/hypervisor/type")
            .or(by_clock.map(|(_, name)| name.to_owned()))
            .or(virtualised.map(nameless_hypervisor)),
        governor: of_cpu(first, "cpufreq/scaling_governor"),
        max_send_buffer: read("proc/sys/net/core/wmem_max").and_then(|n| n.parse().ok()),
        max_receive_buffer: read("proc/sys/net/core/rmem_max").and_then(|n| n.parse().ok()),
        ..Machine::default()
    }
}

fn macos() -> Machine {
    let text = |name: &str| {
        let output = std::process::Command::new("/usr/sbin/sysctl").args(["-n", name]).output();
        let text = String::from_utf8_lossy(&output.ok()?.stdout).trim().to_owned();
        Some(text).filter(|text| !text.is_empty())
    };
    let number = |name: &str| text(name)?.parse::<u64>().ok();
    let cache = |name: &str| {
        let bytes = number(&format!("hw.{}cachesize", name.to_lowercase()))?;
        Some(Cache { name: name.to_owned(), bytes })
    };
    let buffer = number("kern.ipc.maxsockbuf");
    Machine {
        cpu: text("machdep.cpu.brand_string"),
        logical_cpus: text("hw.logicalcpu").and_then(|count| count.parse().ok()),
        caches: ["L1d", "L1i", "L2", "L3"].into_iter().filter_map(cache).collect(),
        pinning: Some(Pinning::Hint),
        kernel: text("kern.osrelease"),
        hypervisor: number("kern.hv_vmm_present").map(|present| nameless_hypervisor(present != 0)),
        max_send_buffer: buffer,
        max_receive_buffer: buffer,
        ..Machine::default()
    }
}

fn windows(cores: &[usize]) -> Machine {
    Machine {
        cpu: std::env::var("PROCESSOR_IDENTIFIER").ok(),
        logical_cpus: std::env::var("NUMBER_OF_PROCESSORS").ok().and_then(|n| n.parse().ok()),
        siblings: siblings(cores, crate::sys::core_of),
        pinning: Some(Pinning::Strict),
        ..Machine::default()
    }
}

/// Whether some pair of `cores` is two hardware threads of one core.
fn siblings<K: PartialEq>(cores: &[usize], core_of: impl Fn(usize) -> Option<K>) -> Option<bool> {
    let pairs: Option<Vec<bool>> = cores
        .chunks_exact(2)
        .map(|pair| Some(pair[0] != pair[1] && core_of(pair[0])? == core_of(pair[1])?))
        .collect();
    pairs.filter(|pairs| !pairs.is_empty()).map(|pairs| pairs.contains(&true))
}

fn nameless_hypervisor(present: bool) -> String {
    if present { "unknown" } else { "none" }.to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn linux_is_read_from_proc_and_sys() {
        let cpuinfo = "processor\t: 0\nmodel name\t: A: B\nflags\t: fpu hypervisor\nprocessor\t: 1";
        let root = crate::machine::fake_root::tree_of(&[
            ("proc/cpuinfo", cpuinfo),
            ("proc/sys/net/core/rmem_max", "212992\n"),
            ("sys/devices/system/cpu/cpu0/topology/thread_siblings_list", "0,2"),
            ("sys/devices/system/cpu/cpu1/topology/thread_siblings_list", "1,3"),
            ("sys/devices/system/cpu/cpu2/topology/thread_siblings_list", "0,2"),
            ("sys/devices/system/cpu/cpu0/cache/index0/type", "Data"),
            ("sys/devices/system/cpu/cpu0/cache/index0/level", "1"),
            ("sys/devices/system/cpu/cpu0/cache/index0/size", "32K"),
        ]);
        let expected = Machine {
            cpu: Some("A: B".to_owned()),
            logical_cpus: Some(2),
            caches: vec![Cache { name: "L1d".to_owned(), bytes: 32768 }],
            siblings: Some(true),
            pinning: Some(Pinning::Strict),
            hypervisor: Some("unknown".to_owned()),
            max_receive_buffer: Some(212_992),
            ..Machine::default()
        };
        assert_eq!(linux(root.path(), &[0, 2]), expected);
        let siblings = [[0, 1], [0, 0], [0, 9]].map(|cores| linux(root.path(), &cores).siblings);
        assert_eq!(siblings, [Some(false), Some(false), None]);
    }
}
