//! `probe`.

use clap::Args;

use super::catch_interrupts;
use super::options::RunOptions;
use crate::console::{Answer, Outcome, print, print_json, say};

#[derive(Args)]
pub struct Probe {
    #[command(flatten)]
    options: RunOptions,
    /// How many updates to time, after one that is not
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    steps: u32,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Probe {
    pub fn execute(self) -> Outcome {
        let job = self.options.benchmark.preflight_probe(&self.options.request())?;
        let briefing = job.briefing().clone();
        let report = match job.probe(self.steps.into(), catch_interrupts()?) {
            Ok(report) => report,
            Err(failure) => {
                say(format!("aborted: {failure}"));
                return Ok(Answer::No);
            }
        };
        let note = "a probe is not an MLPerf result";
        if self.json {
            print_json(&serde_json::json!({
                "benchmark": briefing.benchmark, "preset": briefing.preset, "threads": briefing.threads, "kernels": briefing.kernels,
                "steps": self.steps, "step_seconds": report.step_seconds, "samples_per_second": report.samples_per_second,
                "peak_memory_bytes": report.peak_memory_bytes, "note": note,
            }))?;
        } else {
            let memory = report
                .peak_memory_bytes
                .map_or("unknown".to_owned(), |bytes| format!("{:.2} GB", bytes as f64 / 1e9));
            print(&format!(
                "{} {}, {} kernels on {} threads\n{:.4} s an update (median of {}), {:.1} samples/s, peak memory {memory}\n{note}\n",
                briefing.benchmark,
                briefing.preset,
                briefing.kernels,
                briefing.threads,
                report.step_seconds,
                self.steps,
                report.samples_per_second
            ))?;
        }
        Ok(Answer::Yes)
    }
}
