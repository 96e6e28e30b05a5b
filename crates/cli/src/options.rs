//! The options of trainmark's own trainer, which `run`, `trials` and `probe` share.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use clap::Args;

#[derive(Args, Clone)]
pub struct TrainerOptions {
    /// mini, probe, reference or reference-<batch> [default: mini; for `probe`, probe]
    #[arg(long)]
    pub preset: Option<String>,
    /// A TOML file of changes to the preset
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// One change, applied after the file; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// A folder of prepared data [default: the mini preset's own]
    #[arg(long, value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// cpu, cuda or cuda:N. The CUDA path has never run on a GPU [default: cpu]
    #[arg(long)]
    pub device: Option<String>,
    /// Of products; weights stay f32. A CPU needs AVX-512 BF16 for bf16, and has no tf32 [default: f32]
    #[arg(long, value_parser = ["f32", "tf32", "bf16"])]
    pub precision: Option<String>,
    /// `plain` uses only stock candle ops, and is much slower [default: fused]
    #[arg(long, value_parser = ["fused", "plain"])]
    pub kernels: Option<String>,
    /// [default: one for each core]
    #[arg(long, value_name = "N")]
    pub threads: Option<usize>,
    /// Abort after this many updates
    #[arg(long, value_name = "N")]
    pub max_steps: Option<u64>,
    /// Take settings from the variables of NVIDIA's config_*.sh, on top of the reference preset
    #[arg(long)]
    pub nvidia_env: bool,
    /// A system description, from which the log takes organisation, platform and status
    #[arg(long, value_name = "FILE")]
    pub system_file: Option<PathBuf>,
    /// The organisation [default: the description's]
    #[arg(long, value_name = "NAME")]
    pub org: Option<String>,
    /// The platform [default: the description's]
    #[arg(long, value_name = "NAME")]
    pub system: Option<String>,
}

/// A bare number is seconds.
pub fn parse_seconds(text: &str) -> Result<f64, String> {
    let with_unit = || humantime::parse_duration(text).map(|duration| duration.as_secs_f64());
    match text.parse::<f64>().or_else(|_| with_unit()) {
        Ok(seconds) if seconds.is_finite() && seconds > 0.0 => Ok(seconds),
        _ => Err("expected a positive number, followed by s, m, h, d or nothing".to_owned()),
    }
}

/// The arguments of a child process.
#[derive(Default)]
struct Arguments(Vec<OsString>);

impl Arguments {
    /// Adds `--flag=value` as one word, so that a value may start with a hyphen.
    fn add(&mut self, flag: &str, value: Option<impl AsRef<OsStr>>) {
        if let Some(value) = value {
            let mut word = OsString::from(format!("{flag}="));
            word.push(value);
            self.0.push(word);
        }
    }
}

impl TrainerOptions {
    /// Those that say how to train, for a child process. Ledgers keep them in this order.
    pub fn training_arguments(&self) -> Vec<OsString> {
        let mut arguments = Arguments::default();
        arguments.add("--preset", self.preset.as_ref());
        arguments.add("--config", self.config.as_ref());
        arguments.add("--data", self.data.as_ref());
        arguments.add("--device", self.device.as_ref());
        arguments.add("--precision", self.precision.as_ref());
        if self.nvidia_env {
            arguments.0.push("--nvidia-env".into());
        }
        arguments.add("--kernels", self.kernels.as_ref());
        arguments.add("--threads", self.threads.map(|threads| threads.to_string()));
        arguments.add("--max-steps", self.max_steps.map(|steps| steps.to_string()));
        for setting in &self.set {
            arguments.add("--set", Some(setting));
        }
        arguments.0
    }

    /// Those that say who trains.
    #[cfg(feature = "train")]
    pub fn naming_arguments(&self) -> Vec<OsString> {
        let mut arguments = Arguments::default();
        arguments.add("--system-file", self.system_file.as_ref());
        arguments.add("--org", self.org.as_ref());
        arguments.add("--system", self.system.as_ref());
        arguments.0
    }
}
