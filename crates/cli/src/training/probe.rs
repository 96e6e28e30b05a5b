//! `probe`.

use clap::Args;
use serde::Serialize;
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

const PROBE_NOTE: &str = "a probe is not an MLPerf result";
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
        let probed = Probed {
            benchmark: briefing.benchmark,
            preset: &briefing.preset,
            ranks: briefing.ranks,
            threads: briefing.threads,
            kernels: &briefing.kernels,
            parameters: briefing.parameters,
            steps: self.steps,
            step_seconds: report.step_seconds,
            samples_per_second: report.samples_per_second,
            estimated_memory_bytes: briefing.memory_bytes,
            peak_memory_bytes: report.peak_memory_bytes,
            peak_gpu_memory_bytes: report.peak_gpu_memory_bytes,
            note: PROBE_NOTE,
            projection: expected_samples(&briefing).map(|samples| Projection {
                samples,
                minutes: samples / report.samples_per_second / 60.0,
                note: PROJECTION_NOTE,
            }),
        };
        if self.json {
            print_json(&serde_json::json!(probed))?;
            return Ok(Answer::Yes);
        }
        print(&probed.text(&briefing))?;
        if probed.projection.is_none() && briefing.kind == PresetKind::Reference {
            say("note: no RCP covers this configuration, so there is no projection");
        }
        Ok(Answer::Yes)
    }
}

/// What a probe found, with the fields of its JSON.
#[derive(Serialize)]
struct Probed<'a> {
    benchmark: &'a str,
    preset: &'a str,
    ranks: usize,
    threads: usize,
    kernels: &'a str,
    parameters: u64,
    steps: u32,
    step_seconds: f64,
    samples_per_second: f64,
    /// Preflight's estimate, which is of the GPU's memory if there is one.
    estimated_memory_bytes: f64,
    peak_memory_bytes: Option<u64>,
    peak_gpu_memory_bytes: Option<u64>,
    note: &'a str,
    projection: Option<Projection>,
}

#[derive(Serialize)]
struct Projection {
    samples: f64,
    minutes: f64,
    note: &'static str,
}

impl Probed<'_> {
    fn text(&self, briefing: &Briefing) -> String {
        let size = |bytes: u64| format!("{:.2} GB", bytes as f64 / 1e9);
        let mut memory = self.peak_memory_bytes.map_or("unknown".to_owned(), size);
        if let Some(bytes) = self.peak_gpu_memory_bytes {
            memory += &format!(", and {} on the GPU", size(bytes));
        }
        let mut lines = vec![
            format!("{} {}, {}", self.benchmark, self.preset, super::resources(briefing)),
            format!(
                "{:.4} s an update (median of {}), {:.1} samples/s, peak memory {memory}",
                self.step_seconds, self.steps, self.samples_per_second
            ),
            self.note.to_owned(),
        ];
        if let Some(Projection { samples, minutes, note }) = self.projection {
            lines.push(format!(
                "projected time to train: {minutes:.0} min ({:.1} days) for the RCP's mean of \
                 {samples:.0} samples",
                minutes / 1440.0
            ));
            lines.push(note.to_owned());
        }
        lines.join("\n") + "\n"
    }
}
