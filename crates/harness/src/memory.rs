//! How much memory this process may use, and how much it has used.

use std::fmt::{self, Display, Formatter};
use std::fs;
use std::path::Path;

use procfs_core::process::Status;
use procfs_core::{FromRead, Meminfo, ProcessCGroup, ProcessCGroups};
use rustix::process::{Resource, getrlimit};

/// What a 64-bit process can address, for a system that tells nothing else.
const ADDRESSABLE_BYTES: u64 = 1 << 46;

/// An upper bound on the memory of this process.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limit {
    pub bytes: u64,
    /// What sets it, in words that follow "is".
    source: &'static str,
}

impl Display for Limit {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "{:.1} GB is {}", self.bytes as f64 / 1e9, self.source)
    }
}

/// The tightest limit. The machine's memory and the cgroup's are shared by the ranks on this node.
pub(crate) fn limit(ranks_on_node: u64) -> Limit {
    let mut tightest = Limit { bytes: ADDRESSABLE_BYTES, source: "addressable" };
    let share = |bytes: u64| bytes / ranks_on_node;
    for (bytes, source) in [
        (available_bytes().map(share), "available"),
        (cgroup_limit(Path::new("/")).map(share), "allowed by the cgroup"),
        (getrlimit(Resource::As).current, "allowed by ulimit -v"),
    ] {
        if let Some(bytes) = bytes
            && bytes < tightest.bytes
        {
            tightest = Limit { bytes, source };
        }
    }
    tightest
}

fn available_bytes() -> Option<u64> {
    Meminfo::from_file("/proc/meminfo").ok()?.mem_available
}

/// `root` is `/` outside tests.
fn cgroup_limit(root: &Path) -> Option<u64> {
    let ProcessCGroups(groups) = ProcessCGroups::from_file(root.join("proc/self/cgroup")).ok()?;
    groups.iter().filter_map(|group| limit_of_group(root, group)).min()
}

/// A limit on any group above this one binds it too.
fn limit_of_group(root: &Path, group: &ProcessCGroup) -> Option<u64> {
    let is_version_2 = group.hierarchy == 0;
    let (mount, file) = if is_version_2 {
        ("sys/fs/cgroup", "memory.max")
    } else if group.controllers.iter().any(|controller| controller == "memory") {
        ("sys/fs/cgroup/memory", "memory.limit_in_bytes")
    } else {
        return None;
    };
    // A group without a limit has the word `max`, which does not parse.
    let stated_limit = |group: &Path| {
        let text = fs::read_to_string(root.join(mount).join(group).join(file)).ok()?;
        text.trim().parse().ok()
    };
    Path::new(group.pathname.trim_start_matches('/')).ancestors().filter_map(stated_limit).min()
}

/// The most that this process has held so far. It is known on Linux only.
pub(crate) fn peak_bytes() -> Option<u64> {
    let kibibytes = Status::from_file("/proc/self/status").ok()?.vmhwm?;
    Some(kibibytes * 1024)
}

/// Has the peak start anew from what the process holds now. Where that fails, the old one stands.
pub(crate) fn reset_peak() {
    const RESET_PEAK: &str = "5";
    let _ = fs::write("/proc/self/clear_refs", RESET_PEAK);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parent_cgroup_limits_its_children() {
        for (membership, file) in [
            ("0::/job/step", "job/memory.max"),
            ("4:cpu,memory:/job/step", "memory/job/memory.limit_in_bytes"),
        ] {
            let root = tempfile::tempdir().unwrap();
            let write = |path: &str, text: &str| {
                let path = root.path().join(path);
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, text).unwrap();
            };
            write("proc/self/cgroup", membership);
            write("sys/fs/cgroup/job/step/memory.max", "max\n");
            assert_eq!(cgroup_limit(root.path()), None);
            write(&format!("sys/fs/cgroup/{file}"), "4096\n");
            assert_eq!(cgroup_limit(root.path()), Some(4096));
        }
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn the_kernel_s_figures_are_read_in_bytes_and_shared_among_ranks() {
        const MEBIBYTE: u64 = 1 << 20;
        let available = available_bytes().unwrap();
        assert!(available > 100 * MEBIBYTE);
        assert!(peak_bytes().unwrap() > MEBIBYTE);
        assert!(limit(1000).bytes < available / 100);
    }
}
