//! What Linux says about the machine. Elsewhere little more than the number of CPUs is found.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

type Fields = Vec<(&'static str, Option<String>)>;

const GIB: f64 = (1_u64 << 30) as f64;

fn read(path: PathBuf) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned()).filter(|text| !text.is_empty())
}

fn entries(folder: PathBuf) -> BTreeSet<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

fn value_in<'a>(text: &'a str, key: &str, separator: char) -> Option<&'a str> {
    let mut pairs = text.lines().filter_map(|line| line.split_once(separator));
    pairs.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim().trim_matches('"'))
}

/// `root` is where /proc, /sys and /etc lie.
pub(crate) fn fields(root: &Path, data_folder: &Path) -> Fields {
    let memory = || {
        let text = read(root.join("proc/meminfo"))?;
        let kib: f64 = value_in(&text, "MemTotal", ':')?.strip_suffix(" kB")?.parse().ok()?;
        Some(format!("{:.1} GiB", kib * 1024.0 / GIB))
    };
    let release = read(root.join("etc/os-release")).unwrap_or_default();
    let kernel = read(root.join("proc/sys/kernel/osrelease"));
    let general = vec![
        ("status", Some("onprem".to_owned())),
        ("number_of_nodes", Some("1".to_owned())),
        ("host_memory_capacity", memory()),
        ("host_networking", network(root)),
        (
            "operating_system",
            Some(value_in(&release, "PRETTY_NAME", '=').unwrap_or(std::env::consts::OS).to_owned()),
        ),
        ("other_software_stack", kernel.map(|version| format!("Linux {version}"))),
    ];
    [
        general,
        processors(root),
        storage(root, data_folder),
        accelerators(&nvidia_smi().unwrap_or_default()),
    ]
    .concat()
}

fn processors(root: &Path) -> Fields {
    let (info, folder) =
        (read(root.join("proc/cpuinfo")).unwrap_or_default(), root.join("sys/devices/system/cpu"));
    let place = |cpu: PathBuf| {
        Some((read(cpu.join("topology/physical_package_id"))?, read(cpu.join("topology/core_id"))?))
    };
    let threads: Vec<_> = entries(folder.clone()).into_iter().filter_map(place).collect();
    let cores: BTreeSet<_> = threads.iter().collect();
    let sockets = cores.iter().map(|(socket, _)| socket).collect::<BTreeSet<_>>().len().max(1);
    let per_socket = |count: usize| (count > 0).then(|| (count / sockets).to_string());
    let cache = |index: PathBuf| {
        let [level, kind, size] = ["level", "type", "size"].map(|name| read(index.join(name)));
        Some(format!("L{} {} {}", level?, kind?.to_lowercase(), size?))
    };
    let caches: Vec<_> = entries(folder.join("cpu0/cache")).into_iter().filter_map(cache).collect();
    let kilohertz = read(folder.join("cpu0/cpufreq/cpuinfo_max_freq"))
        .and_then(|text| text.parse::<f64>().ok());
    let usable = || Some(std::thread::available_parallelism().ok()?.to_string());
    vec![
        ("host_processors_per_node", Some(sockets.to_string())),
        (
            "host_processor_model_name",
            Some(value_in(&info, "model name", ':').unwrap_or(std::env::consts::ARCH).to_owned()),
        ),
        ("host_processor_core_count", per_socket(cores.len())),
        ("host_processor_vcpu_count", per_socket(threads.len()).or_else(usable)),
        (
            "host_processor_frequency",
            kilohertz.map(|kilohertz| format!("{:.2} GHz", kilohertz / 1e6)),
        ),
        ("host_processor_caches", Some(caches.join(", "))),
    ]
}

fn storage(root: &Path, folder: &Path) -> Fields {
    let size =
        rustix::fs::statvfs(folder).ok().map(|disk| disk.f_blocks as f64 * disk.f_frsize as f64);
    let kind = || {
        let (mounts, folder) = (read(root.join("proc/mounts"))?, folder.canonicalize().ok()?);
        let mounts = mounts
            .lines()
            .filter_map(|line| line.split(' ').collect::<Vec<_>>().first_chunk::<3>().copied());
        let [device, _, file_system] = mounts
            .filter(|[_, place, _]| folder.starts_with(place))
            .max_by_key(|[_, place, _]| place.len())?;
        let block = root.join("sys/class/block").join(device.rsplit('/').next()?);
        // A partition has its disk's queue.
        let rotates = read(block.join("queue/rotational"))
            .or_else(|| read(block.join("../queue/rotational")));
        let medium = match rotates.as_deref() {
            _ if device.contains("nvme") => " on an NVMe SSD",
            Some("0") => " on an SSD",
            _ => "",
        };
        Some(format!("{file_system}{medium}"))
    };
    vec![
        ("host_storage_type", kind()),
        ("host_storage_capacity", size.map(|bytes| format!("{:.0} GiB", bytes / GIB))),
    ]
}

fn network(root: &Path) -> Option<String> {
    let link = |device: PathBuf| {
        let megabits: u32 =
            read(device.join("speed"))?.parse().ok().filter(|_| device.join("device").exists())?;
        Some(format!("{} {} Gb/s", device.file_name()?.display(), f64::from(megabits) / 1000.0))
    };
    Some(
        Vec::from_iter(entries(root.join("sys/class/net")).into_iter().filter_map(link)).join(", "),
    )
}

fn nvidia_smi() -> Option<String> {
    let query = "--query-gpu=name,memory.total,clocks.max.sm,pcie.link.gen.max,pcie.link.width.max";
    let output = Command::new("nvidia-smi")
        .args([query, "--format=csv,noheader"])
        .stdin(Stdio::null())
        .output()
        .ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}

fn accelerators(listing: &str) -> Fields {
    let gpus: Vec<[&str; 5]> = listing
        .lines()
        .filter_map(|line| Vec::from_iter(line.split(", ")).try_into().ok())
        .collect();
    let column = |index: usize| {
        let known = gpus.iter().map(|gpu| gpu[index]).filter(|value| !value.contains("N/A"));
        Some(Vec::from_iter(known.collect::<BTreeSet<_>>()).join(", "))
            .filter(|text| !text.is_empty())
    };
    let none = || gpus.is_empty().then(|| "N/A".to_owned());
    vec![
        ("accelerators_per_node", Some(gpus.len().to_string())),
        ("accelerator_model_name", column(0).or_else(none)),
        ("accelerator_memory_capacity", column(1).or_else(none)),
        ("accelerator_memory_configuration", none()),
        ("accelerator_frequency", column(2)),
        (
            "accelerator_host_interconnect",
            column(3)
                .zip(column(4))
                .map(|(generation, lanes)| format!("PCIe {generation}.0 x{lanes}")),
        ),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn field<'a>(fields: &'a Fields, name: &str) -> &'a str {
        fields.iter().find(|(key, _)| *key == name).unwrap().1.as_deref().unwrap_or_default()
    }

    #[test]
    fn cores_and_threads_are_counted_for_each_socket() {
        let root = tempfile::tempdir().unwrap();
        for cpu in 0..12 {
            let folder = root.path().join(format!("sys/devices/system/cpu/cpu{cpu}/topology"));
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join("physical_package_id"), format!("{}\n", cpu / 6)).unwrap();
            fs::write(folder.join("core_id"), format!("{}\n", cpu % 3)).unwrap();
        }
        let found = processors(root.path());
        let names =
            ["host_processors_per_node", "host_processor_core_count", "host_processor_vcpu_count"];
        assert_eq!(names.map(|name| field(&found, name)), ["2", "3", "6"]);
    }

    #[test]
    fn gpus_are_counted_and_unknown_figures_left_empty() {
        let found = accelerators(&"NVIDIA H100 80GB HBM3, 81559 MiB, [N/A], 5, 16\n".repeat(2));
        let names = [
            "accelerators_per_node",
            "accelerator_model_name",
            "accelerator_frequency",
            "accelerator_host_interconnect",
        ];
        assert_eq!(
            names.map(|name| field(&found, name)),
            ["2", "NVIDIA H100 80GB HBM3", "", "PCIe 5.0 x16"]
        );
        assert_eq!(field(&accelerators(""), "accelerators_per_node"), "0");
    }
}
