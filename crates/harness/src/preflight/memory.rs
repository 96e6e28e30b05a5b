//! How much memory there is, and how much was used.

use std::fs;
use std::path::Path;

use rustix::process::{Resource, getrlimit};

/// The tightest limit on this process, and what sets it. `root` is `/` outside tests.
pub(super) fn limit(root: &Path, sharing_ranks: u64) -> Option<(u64, &'static str)> {
    let available = kibibytes(&root.join("proc/meminfo"), "MemAvailable:")
        .map(|bytes| (bytes / sharing_ranks, "available"));
    let cgroup = cgroup_limit(root).map(|bytes| (bytes / sharing_ranks, "allowed by the cgroup"));
    let address_space =
        getrlimit(Resource::As).current.map(|bytes| (bytes, "allowed by ulimit -v"));
    [available, cgroup, address_space].into_iter().flatten().min()
}

/// A limit on any group above this process's binds it too.
fn cgroup_limit(root: &Path) -> Option<u64> {
    let memberships = fs::read_to_string(root.join("proc/self/cgroup")).ok()?;
    let limit_of = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (mount, file) = match controllers {
            "" => ("sys/fs/cgroup", "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => {
                ("sys/fs/cgroup/memory", "memory.limit_in_bytes")
            }
            _ => return None,
        };
        let read = |group: &Path| {
            fs::read_to_string(root.join(mount).join(group).join(file)).ok()?.trim().parse().ok()
        };
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(read).min()
    };
    memberships.lines().filter_map(limit_of).min()
}

/// The most that this process has held so far. Known on Linux only.
pub(crate) fn peak_bytes() -> Option<u64> {
    kibibytes(Path::new("/proc/self/status"), "VmHWM:")
}

fn kibibytes(file: &Path, label: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    let count: u64 = text
        .lines()
        .find_map(|line| line.strip_prefix(label))?
        .split_whitespace()
        .next()?
        .parse()
        .ok()?;
    Some(count * 1024)
}

#[test]
fn a_parent_cgroup_limits_its_children() {
    for (membership, file) in [
        ("0::/job/step", "job/memory.max"),
        ("4:cpu,memory:/job/step", "memory/job/memory.limit_in_bytes"),
    ] {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap())
                .and_then(|()| fs::write(path, text))
                .unwrap();
        };
        write("proc/meminfo", "MemAvailable:  8 kB\n");
        assert_eq!(limit(root.path(), 2), Some((4096, "available")));
        write("proc/self/cgroup", membership);
        write("sys/fs/cgroup/job/step/memory.max", "max\n");
        write(&format!("sys/fs/cgroup/{file}"), "4096\n");
        assert_eq!(limit(root.path(), 1), Some((4096, "allowed by the cgroup")));
    }
}
