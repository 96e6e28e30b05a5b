//! `probe`.

use clap::Args;
use trainmark_harness::{Briefing, PresetKind, Ranks};
use trainmark_results::{Options, rcp_reference};
use trainmark_rules::Division;

use super::options::RunOptions;
use super::ranks::together;
use crate::console::{Answer, CannotRun, Outcome, catch_interrupts, print, print_json, say};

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

const PROJECTION_NOTE: &str =
    "a projection, not a result: it leaves out evaluation and waiting for data";

/// The samples that the reference needs on average, if an RCP covers this configuration.
fn expected_samples(briefing: &Briefing) -> Option<f64> {
    let facts = briefing.ruleset.facts(briefing.benchmark)?;
    let batch_size = briefing.batch_size as f64;
    let reference = rcp_reference(briefing.ruleset, briefing.benchmark, &Options::default());
    let mean = reference.filter(|_| briefing.division == Division::Closed)?.at(batch_size)?.mean;
    Some((mean - facts.work_at_start) * facts.samples_in_epoch(batch_size).unwrap_or(1.0))
}

impl Probe {
    pub fn execute(self) -> Outcome {
        together(|ranks| self.measure(ranks))
    }

    fn measure(self, ranks: &Ranks) -> Outcome {
        let request = self.options.request(ranks, &format!("probe of {} steps", self.steps))?;
        let updates = u64::from(self.steps) + 1;
        if let Some(limit) = request.max_steps.filter(|&limit| limit < updates) {
            let cause = format!("--max-steps is {limit}, but the probe makes {updates} updates");
            return Err(CannotRun::new(cause).remedy("leave it out; --steps sets a probe's length"));
        }
        let job = self.options.benchmark.preflight_probe(&request)?;
        let briefing = job.briefing().clone();
        if request.nvidia_variables.is_some() {
            for line in super::remark_lines(&briefing.notes, &briefing.warnings) {
                say(line);
            }
        }
        let report = match job.probe(self.steps.into(), catch_interrupts()?) {
            Ok(report) => report,
            Err(failure) => {
                ranks.fail(&failure.to_string());
                say(format!("aborted: {failure}"));
                return Ok(Answer::No);
            }
        };
        let note = "a probe is not an MLPerf result";
        let projection = expected_samples(&briefing)
            .map(|samples| (samples, samples / report.samples_per_second / 60.0));
        if self.json {
            print_json(&serde_json::json!({
                "benchmark": briefing.benchmark, "preset": briefing.preset, "ranks": briefing.ranks, "threads": briefing.threads, "kernels": briefing.kernels,
                "steps": self.steps, "step_seconds": report.step_seconds, "samples_per_second": report.samples_per_second,
                "peak_memory_bytes": report.peak_memory_bytes, "peak_gpu_memory_bytes": report.peak_gpu_memory_bytes, "note": note,
                "projection": projection.map(|(samples, minutes)| serde_json::json!({"samples": samples, "minutes": minutes, "note": PROJECTION_NOTE})),
            }))?;
        } else {
            let size = |bytes: u64| format!("{:.2} GB", bytes as f64 / 1e9);
            let memory = report.peak_memory_bytes.map_or("unknown".to_owned(), size)
                + &report
                    .peak_gpu_memory_bytes
                    .map_or(String::new(), |bytes| format!(", and {} on the GPU", size(bytes)));
            print(&format!(
                "{} {}, {}\n{:.4} s an update (median of {}), {:.1} samples/s, peak memory {memory}\n{note}\n",
                briefing.benchmark,
                briefing.preset,
                super::resources(&briefing),
                report.step_seconds,
                self.steps,
                report.samples_per_second
            ))?;
            match projection {
                Some((samples, minutes)) => print(&format!(
                    "projected time to train: {minutes:.0} min ({:.1} days) for the RCP's mean of {samples:.0} samples\n{PROJECTION_NOTE}\n",
                    minutes / 1440.0
                ))?,
                None if briefing.kind == PresetKind::Reference => {
                    say("note: no RCP covers this configuration, so there is no projection")
                }
                None => {}
            }
        }
        Ok(Answer::Yes)
    }
}
