//! What Linux says about the machine. Elsewhere little more than the number of CPUs is found.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use procfs_core::{CpuInfo, FromRead, Meminfo, MountEntry};
use serde::Deserialize;

use crate::Description;

const GIB: f64 = (1_u64 << 30) as f64;
/// In the order of the fields of [`Gpu`].
const GPU_QUERY: &str =
    "--query-gpu=name,memory.total,clocks.max.sm,pcie.link.gen.max,pcie.link.width.max";

/// Sets the fields that can be detected. `root` is where /proc, /sys and /etc lie.
pub(crate) fn fill_in(description: &mut Description, root: &Path, data_folder: &Path) {
    description.set("status", "onprem");
    description.set("number_of_nodes", "1");
    if let Ok(memory) = Meminfo::from_file(root.join("proc/meminfo")) {
        description
            .set("host_memory_capacity", &format!("{:.1} GiB", memory.mem_total as f64 / GIB));
    }
    description.set("host_networking", &network_links(root).join(", "));
    describe_software(description, root);
    describe_processors(description, root);
    describe_storage(description, root, data_folder);
    describe_accelerators(description, &nvidia_smi().unwrap_or_default());
}

/// The one line of a file in /sys.
fn read(path: PathBuf) -> Option<String> {
    let text = fs::read_to_string(path).ok()?;
    let text = text.trim();
    (!text.is_empty()).then(|| text.to_owned())
}

fn entries(folder: PathBuf) -> BTreeSet<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

fn describe_software(description: &mut Description, root: &Path) {
    let release = read(root.join("etc/os-release")).unwrap_or_default();
    let name = release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME="));
    description.set("operating_system", name.unwrap_or(std::env::consts::OS).trim_matches('"'));
    if let Some(version) = read(root.join("proc/sys/kernel/osrelease")) {
        description.set("other_software_stack", &format!("Linux {version}"));
    }
}

/// The core that a hardware thread belongs to.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Core {
    socket: String,
    number: String,
}

fn core_of(cpu: PathBuf) -> Option<Core> {
    Some(Core {
        socket: read(cpu.join("topology/physical_package_id"))?,
        number: read(cpu.join("topology/core_id"))?,
    })
}

fn cache_in(folder: PathBuf) -> Option<String> {
    let level = read(folder.join("level"))?;
    let kind = read(folder.join("type"))?.to_lowercase();
    let size = read(folder.join("size"))?;
    Some(format!("L{level} {kind} {size}"))
}

fn describe_processors(description: &mut Description, root: &Path) {
    let info = CpuInfo::from_file(root.join("proc/cpuinfo")).ok();
    let model = info.as_ref().and_then(|info| info.model_name(0));
    description.set("host_processor_model_name", model.unwrap_or(std::env::consts::ARCH));

    let folder = root.join("sys/devices/system/cpu");
    let threads: Vec<Core> = entries(folder.clone()).into_iter().filter_map(core_of).collect();
    let cores: BTreeSet<_> = threads.iter().collect();
    let sockets: BTreeSet<_> = cores.iter().map(|core| &core.socket).collect();
    description.set("host_processors_per_node", &sockets.len().max(1).to_string());
    if !sockets.is_empty() {
        description.set("host_processor_core_count", &(cores.len() / sockets.len()).to_string());
        description.set("host_processor_vcpu_count", &(threads.len() / sockets.len()).to_string());
    } else if let Ok(usable) = std::thread::available_parallelism() {
        description.set("host_processor_vcpu_count", &usable.to_string());
    }

    let frequency = read(folder.join("cpu0/cpufreq/cpuinfo_max_freq"));
    if let Some(Ok(kilohertz)) = frequency.map(|text| text.parse::<f64>()) {
        description.set("host_processor_frequency", &format!("{:.2} GHz", kilohertz / 1e6));
    }
    let caches = entries(folder.join("cpu0/cache")).into_iter().filter_map(cache_in);
    description.set("host_processor_caches", &caches.collect::<Vec<_>>().join(", "));
}

fn describe_storage(description: &mut Description, root: &Path, folder: &Path) {
    if let Some(mount) = mount_of(root, folder) {
        let kind = format!("{}{}", mount.fs_vfstype, medium_of(root, &mount.fs_spec));
        description.set("host_storage_type", &kind);
    }
    #[cfg(unix)]
    if let Ok(disk) = rustix::fs::statvfs(folder) {
        let bytes = disk.f_blocks as f64 * disk.f_frsize as f64;
        description.set("host_storage_capacity", &format!("{:.0} GiB", bytes / GIB));
    }
}

fn mount_of(root: &Path, folder: &Path) -> Option<MountEntry> {
    let folder = folder.canonicalize().ok()?;
    let mounts = Vec::<MountEntry>::from_file(root.join("proc/mounts")).ok()?;
    let above = mounts.into_iter().filter(|mount| folder.starts_with(&mount.fs_file));
    above.max_by_key(|mount| mount.fs_file.len())
}

/// The end of a sentence. A virtual disk says that it rotates, so that is not repeated.
fn medium_of(root: &Path, device: &str) -> &'static str {
    let block = root.join("sys/class/block").join(device.rsplit('/').next().unwrap_or_default());
    // A partition has its disk's queue.
    let rotates =
        read(block.join("queue/rotational")).or_else(|| read(block.join("../queue/rotational")));
    if device.contains("nvme") {
        " on an NVMe SSD"
    } else if rotates.as_deref() == Some("0") {
        " on an SSD"
    } else {
        ""
    }
}

fn network_links(root: &Path) -> Vec<String> {
    let describe = |interface: PathBuf| {
        let megabits: u32 = read(interface.join("speed"))?.parse().ok()?;
        let gigabits = f64::from(megabits) / 1000.0;
        Some(format!("{} {gigabits} Gb/s", interface.file_name()?.display()))
    };
    let interfaces = entries(root.join("sys/class/net")).into_iter();
    interfaces.filter(|interface| interface.join("device").exists()).filter_map(describe).collect()
}

/// One line of the answer to [`GPU_QUERY`].
#[derive(Deserialize)]
struct Gpu {
    name: String,
    memory: String,
    clock: String,
    pcie_generation: String,
    pcie_lanes: String,
}

fn nvidia_smi() -> Option<Vec<u8>> {
    let mut command = Command::new("nvidia-smi");
    let output =
        command.args([GPU_QUERY, "--format=csv,noheader"]).stdin(Stdio::null()).output().ok()?;
    output.status.success().then_some(output.stdout)
}

/// `nvidia-smi` gives its reason in brackets: `[N/A]`, `[Not Supported]`, `[Insufficient Permissions]`.
fn is_unknown(figure: &str) -> bool {
    figure.contains('[') || figure.contains("N/A")
}

fn describe_accelerators(description: &mut Description, listing: &[u8]) {
    let reader =
        csv::ReaderBuilder::new().has_headers(false).trim(csv::Trim::All).from_reader(listing);
    let gpus: Vec<Gpu> = reader.into_deserialize().flatten().collect();
    description.set("accelerators_per_node", &gpus.len().to_string());
    if gpus.is_empty() {
        description.set("accelerator_model_name", "N/A");
        description.set("accelerator_memory_capacity", "N/A");
        description.set("accelerator_memory_configuration", "N/A");
        return;
    }
    let distinct = |of: fn(&Gpu) -> String| {
        let known: BTreeSet<_> = gpus.iter().map(of).filter(|it| !is_unknown(it)).collect();
        known.into_iter().collect::<Vec<_>>().join(", ")
    };
    description.set("accelerator_model_name", &distinct(|gpu| gpu.name.clone()));
    description.set("accelerator_memory_capacity", &distinct(|gpu| gpu.memory.clone()));
    description.set("accelerator_frequency", &distinct(|gpu| gpu.clock.clone()));
    let links = distinct(|gpu| format!("PCIe {}.0 x{}", gpu.pcie_generation, gpu.pcie_lanes));
    description.set("accelerator_host_interconnect", &links);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cores_and_threads_are_counted_for_each_socket() {
        let root = tempfile::tempdir().unwrap();
        for cpu in 0..12 {
            let folder = root.path().join(format!("sys/devices/system/cpu/cpu{cpu}/topology"));
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join("physical_package_id"), format!("{}\n", cpu / 6)).unwrap();
            fs::write(folder.join("core_id"), format!("{}\n", cpu % 3)).unwrap();
        }
        let mut found = Description::empty();
        describe_processors(&mut found, root.path());
        assert_eq!(found.get("host_processors_per_node"), Some("2"));
        assert_eq!(found.get("host_processor_core_count"), Some("3"));
        assert_eq!(found.get("host_processor_vcpu_count"), Some("6"));
    }

    #[test]
    fn gpus_are_counted_and_unknown_figures_left_empty() {
        let mut found = Description::empty();
        let listing = "NVIDIA H100 80GB HBM3, 81559 MiB, [N/A], 5, 16\n".repeat(2);
        describe_accelerators(&mut found, listing.as_bytes());
        assert_eq!(found.get("accelerators_per_node"), Some("2"));
        assert_eq!(found.get("accelerator_model_name"), Some("NVIDIA H100 80GB HBM3"));
        assert_eq!(found.get("accelerator_frequency"), None);
        assert_eq!(found.get("accelerator_host_interconnect"), Some("PCIe 5.0 x16"));

        let mut found = Description::empty();
        let listing =
            b"Tesla V100, [Insufficient Permissions], [Not Supported], [Not Supported], 16";
        describe_accelerators(&mut found, listing);
        for key in ["memory_capacity", "frequency", "host_interconnect"] {
            assert_eq!(found.get(&format!("accelerator_{key}")), None);
        }

        describe_accelerators(&mut found, b"");
        assert_eq!(found.get("accelerators_per_node"), Some("0"));
    }
}
