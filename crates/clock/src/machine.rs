//! The machine that a run is on, and how busy it was. Outside Linux, only the cores are known.

use procfs_core::process::Stat;
use procfs_core::{
    CpuInfo, ExplicitSystemInfo, FromRead, FromReadSI, KernelStats, LoadAverage, Meminfo,
};
use trainmark_mllog::{Entry, Value};

/// The unit of the times in /proc, which is the same on all of today's architectures.
const TICKS_PER_SECOND: u64 = 100;

/// The machine that this process runs on.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Machine {
    /// The processor's model, or else its architecture.
    pub cpu: String,
    /// The hardware threads that this process may use.
    pub cores: usize,
    /// All of its memory.
    pub memory_bytes: Option<u64>,
    /// The tasks that were running or waiting, on average over the last minute.
    pub load_average: Option<f64>,
}

impl Machine {
    /// Asks the operating system.
    pub fn detect() -> Self {
        let processors = CpuInfo::from_file("/proc/cpuinfo").ok();
        let model = processors.as_ref().and_then(|processors| processors.model_name(0));
        let load = LoadAverage::from_file("/proc/loadavg").ok();
        Self {
            cpu: model.unwrap_or(std::env::consts::ARCH).to_owned(),
            cores: std::thread::available_parallelism().map_or(1, usize::from),
            memory_bytes: Meminfo::from_file("/proc/meminfo").ok().map(|memory| memory.mem_total),
            // The kernel gives two decimals, which widening the f32 would blur.
            load_average: load.map(|load| (100.0 * f64::from(load.one)).round() / 100.0),
        }
    }

    pub(crate) fn entry(&self) -> Entry {
        let fields = [
            ("cpu", self.cpu.as_str().into()),
            ("cores", self.cores.into()),
            ("memory_bytes", self.memory_bytes.map_or(Value::Null, Value::from)),
            ("load_average", self.load_average.map_or(Value::Null, Value::from)),
        ];
        Entry::new("trainmark_machine", Value::object(fields))
    }
}

/// CPU time, summed over cores. It is counted in hundredths of a second.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CpuTime {
    /// That of this process.
    pub process_seconds: f64,
    /// That of the whole machine, with what a hypervisor gave to other guests.
    pub machine_seconds: f64,
    /// The machine's hardware threads, whether or not this process may use them.
    pub machine_cores: usize,
}

impl CpuTime {
    /// The time since the process and the machine were started, if the system tells it.
    pub fn so_far() -> Option<Self> {
        let units = ExplicitSystemInfo {
            boot_time_secs: 0,
            ticks_per_second: TICKS_PER_SECOND,
            page_size: 0,
            is_little_endian: cfg!(target_endian = "little"),
        };
        let process = Stat::from_file("/proc/self/stat").ok()?;
        let KernelStats { total, cpu_time, .. } =
            KernelStats::from_file("/proc/stat", &units).ok()?;
        let outside_tasks: u64 =
            [total.irq, total.softirq, total.steal].into_iter().flatten().sum();
        let seconds = |ticks: u64| ticks as f64 / TICKS_PER_SECOND as f64;
        Some(Self {
            process_seconds: seconds(process.utime + process.stime),
            machine_seconds: seconds(total.user + total.nice + total.system + outside_tasks),
            machine_cores: cpu_time.len(),
        })
    }

    /// The time that has been used since this reading was taken.
    pub fn elapsed(self) -> Option<Self> {
        let now = Self::so_far()?;
        let since = |now: f64, then: f64| (100.0 * (now - then)).round() / 100.0;
        Some(Self {
            process_seconds: since(now.process_seconds, self.process_seconds),
            machine_seconds: since(now.machine_seconds, self.machine_seconds),
            ..now
        })
    }

    pub(crate) fn entry(self) -> Entry {
        let fields =
            [("process", self.process_seconds.into()), ("machine", self.machine_seconds.into())];
        Entry::new("trainmark_cpu_seconds", Value::object(fields))
    }
}
