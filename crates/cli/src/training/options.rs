//! The options that `run`, `trials` and `probe` share.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;
use trainmark_harness::{Entry, Kernels, Request, SeedChoice};

#[derive(Args)]
pub struct RunOptions {
    #[arg(value_name = "BENCH", value_parser = super::parse_benchmark)]
    pub benchmark: Entry,
    /// mini, probe, reference or reference-<batch> [default: mini; for `probe`, probe]
    #[arg(long)]
    preset: Option<String>,
    /// A TOML file of changes to the preset
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// One change, applied after the file; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// A folder of prepared data [default: the mini preset's own]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Trials count up from it [default: random]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// [default: cpu]
    #[arg(long)]
    device: Option<String>,
    /// `plain` uses only stock candle ops, and is much slower [default: fused]
    #[arg(long, value_parser = ["fused", "plain"])]
    kernels: Option<String>,
    /// [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// Abort after this many updates
    #[arg(long, value_name = "N")]
    max_steps: Option<u64>,
}

impl RunOptions {
    pub fn request(&self) -> Request {
        let mut request = Request::default();
        request.preset.clone_from(&self.preset);
        request.config_file.clone_from(&self.config);
        request.settings.clone_from(&self.set);
        request.data.clone_from(&self.data);
        request.device.clone_from(&self.device);
        request.seed = self.seed.map_or(SeedChoice::Random, SeedChoice::Typed);
        request.kernels =
            if self.kernels.as_deref() == Some("plain") { Kernels::Plain } else { Kernels::Fused };
        (request.threads, request.max_steps) = (self.threads, self.max_steps);
        request
    }

    /// The same options for a child process, all but the seed.
    pub fn to_arguments(&self) -> Vec<OsString> {
        let Self {
            benchmark,
            preset,
            config,
            set,
            data,
            seed: _,
            device,
            kernels,
            threads,
            max_steps,
        } = self;
        let single = [
            ("--preset=", preset.as_ref().map(OsString::from)),
            ("--config=", config.as_ref().map(OsString::from)),
            ("--data=", data.as_ref().map(OsString::from)),
            ("--device=", device.as_ref().map(OsString::from)),
            ("--kernels=", kernels.as_ref().map(OsString::from)),
            ("--threads=", threads.map(|threads| threads.to_string().into())),
            ("--max-steps=", max_steps.map(|steps| steps.to_string().into())),
        ];
        let options =
            single.into_iter().chain(set.iter().map(|setting| ("--set=", Some(setting.into()))));
        let joined =
            options.filter_map(|(flag, value)| Some(OsString::from_iter([flag.into(), value?])));
        [benchmark.name.into()].into_iter().chain(joined).collect()
    }
}
