//! How a run stands under its rules: its target, its division, and whether it could be submitted.

use trainmark_clock::Task;
use trainmark_rcp::{Basis, Comparison, Pruning, Reference, Sampling};
use trainmark_rules::{Division, PresetKind, Ruleset};

use super::data::DataChoice;
use crate::benchmark::Benchmark;
use crate::config::{Preset, Presets, Resolved};
use crate::refusal::Refusal;
use crate::request::{Purpose, SeedChoice};
use crate::schedule::Schedule;
use crate::workload::Workload;

pub(super) struct Standing<'a> {
    preset: &'a Preset,
    /// With the user's target, if that differs from the ruleset's.
    pub task: Task,
    /// The preset's. That of a definition takes on the user's target.
    pub ruleset: &'static Ruleset,
    pub division: Division,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    pub remarks: Remarks,
}

/// What the log must say about how the run differs from its task.
#[derive(Default)]
pub(crate) struct Remarks {
    /// Why a closed run could not be submitted, or why a mini run is not the mini task.
    pub irregularities: Vec<String>,
    /// What does not bar a submission, but would matter to someone who repeats the run.
    pub notes: Vec<String>,
}

impl<'a> Standing<'a> {
    /// What follows from the configuration alone.
    pub fn new<B: Benchmark>(
        presets: &Presets,
        preset: &'a Preset,
        resolved: &Resolved<B::Config>,
    ) -> Result<Self, Refusal> {
        let mut standing = Self {
            preset,
            task: task_of(preset)?,
            ruleset: preset.ruleset,
            division: Division::Open,
            notes: Vec::new(),
            warnings: Vec::new(),
            remarks: Remarks::default(),
        };
        let baseline = presets.baseline_of(preset);
        let moved_target = standing.move_target(resolved.common.target);
        if standing.is_mlperf_benchmark() {
            let is_free = |key: &str| B::TUNABLE.contains(&key);
            let mut departures =
                resolved.departures_from(baseline, "the closed division", is_free)?;
            departures.extend(moved_target);
            standing.choose_division(departures);
            return Ok(standing);
        }

        standing.notes.push(not_mlperf_note(preset));
        if standing.is_mini_task() {
            let is_free = |key: &str| B::TUNABLE.contains(&key) && !B::INPUT_KEYS.contains(&key);
            let mut departures = resolved.departures_from(baseline, "the preset", is_free)?;
            departures.extend(moved_target);
            for departure in departures {
                standing.add_irregularity(departure);
            }
        } else {
            standing.warnings.extend(moved_target);
        }
        Ok(standing)
    }

    fn choose_division(&mut self, departures: Vec<String>) {
        if departures.is_empty() {
            self.division = Division::Closed;
        }
        for departure in departures {
            self.warn_in_log(format!("this run is in the open division: {departure}"));
        }
    }

    /// Tells the user before the run, and the log too.
    pub fn note_in_log(&mut self, note: String) {
        self.remarks.notes.push(note.clone());
        self.notes.push(note);
    }

    /// Warns the user before the run, and tells the log too.
    pub fn warn_in_log(&mut self, warning: String) {
        self.remarks.notes.push(warning.clone());
        self.warnings.push(warning);
    }

    fn add_irregularity(&mut self, mut irregularity: String) {
        if self.is_mini_task() {
            irregularity = format!("not the mini task: {irregularity}");
        }
        if self.is_mlperf_benchmark() {
            self.warnings.push(format!("not fit for submission: {irregularity}"));
        } else {
            self.warnings.push(irregularity.clone());
        }
        self.remarks.irregularities.push(irregularity);
    }

    /// Whether the score will be set beside those of a fixed small task. A user's own benchmark
    /// has none: its definition says only what the target is.
    fn is_mini_task(&self) -> bool {
        self.preset.kind == PresetKind::Mini && self.preset.ruleset.definition().is_none()
    }

    fn is_mlperf_benchmark(&self) -> bool {
        self.preset.kind == PresetKind::Reference && self.preset.ruleset.is_mlperf()
    }

    /// Returns a sentence about the change, if it is one.
    fn move_target(&mut self, wanted: Option<f64>) -> Option<String> {
        let official = self.task.goal().threshold();
        let wanted = wanted.filter(|&wanted| wanted != official)?;
        self.task = self.task.clone().with_threshold(wanted);
        if let Some(definition) = self.ruleset.definition() {
            let mut moved = definition.clone();
            moved.goal = self.task.goal();
            self.ruleset = moved.ruleset();
        }
        Some(format!("`target` is {wanted}, where the rules have {official}"))
    }

    /// Adds what follows from the data, the seed and the batch size.
    pub fn assess(
        &mut self,
        workload: &Workload,
        data: &DataChoice,
        seed: SeedChoice,
        purpose: Purpose,
    ) {
        for note in &workload.notes {
            self.note_in_log(note.clone());
        }
        if self.is_mini_task() && matches!(data, DataChoice::Folder(_)) {
            self.add_irregularity("the data is not the embedded data".to_owned());
        }
        if self.is_mlperf_benchmark() {
            for irregularity in &workload.irregularities {
                self.add_irregularity(irregularity.clone());
            }
        }
        for fault in &workload.data_faults {
            self.add_irregularity(fault.clone());
        }
        if self.division == Division::Closed && purpose == Purpose::Run {
            if let SeedChoice::Typed(seed) = seed {
                let cause = format!("the seed {seed} was typed, and closed seeds must be random");
                self.add_irregularity(cause);
            }
            self.describe_rcp_coverage(workload.schedule.batch_size);
        }
    }

    /// The updates that an RCP leads one to expect. Another task than the RCP's has no such figure.
    pub fn expected_steps(&self, schedule: &Schedule) -> Option<u64> {
        let is_rcps_task = self.is_mini_task() || self.division == Division::Closed;
        if !is_rcps_task || !self.remarks.irregularities.is_empty() {
            return None;
        }
        let Preset { ruleset, benchmark, .. } = *self.preset;
        let rcp = rcp_at(ruleset, benchmark, schedule.batch_size)?;
        let work = rcp.mean - ruleset.facts(benchmark)?.work_at_start;
        let steps = match ruleset.about(benchmark).work_unit?.as_str() {
            "epochs" => work * schedule.steps_per_epoch as f64,
            "samples" => work / schedule.batch_size as f64,
            _ => return None,
        };
        Some((steps.ceil() as u64).min(schedule.total_steps))
    }

    /// Closed runs must converge no sooner than a reference convergence point (RCP) allows.
    pub fn describe_rcp_coverage(&mut self, batch_size: u64) {
        if self.division != Division::Closed {
            return;
        }
        let uncovered = format!("no RCP covers batch size {batch_size}");
        let rcp = rcp_at(self.preset.ruleset, self.preset.benchmark, batch_size);
        match rcp.map(|rcp| rcp.basis) {
            Some(Basis::Exact) => self.notes.push(format!("an RCP covers batch size {batch_size}")),
            Some(Basis::Interpolated { low, high }) => {
                let note = format!("the RCPs at {low} and {high} cover batch size {batch_size}");
                self.notes.push(note);
            }
            Some(Basis::Smallest(smallest)) => self.warnings.push(format!(
                "{uncovered}: the set must converge no faster than the one at {smallest}"
            )),
            None => self.warnings.push(format!("{uncovered}: a submission has to supply new ones")),
        }
    }
}

fn not_mlperf_note(preset: &Preset) -> String {
    if preset.ruleset.definition().is_some() {
        format!("{} is a custom benchmark, not an MLPerf result", preset.benchmark)
    } else {
        format!("the {} preset is not an MLPerf result", preset.name)
    }
}

/// The target and the log's keys. MLPerf's open division has no target that makes a time mean
/// anything, so an open run trains to the closed one.
fn task_of(preset: &Preset) -> Result<Task, Refusal> {
    let Preset { ruleset, benchmark, .. } = *preset;
    if ruleset.legacy_format {
        return Err(preset.broken(format!("the log format of round {ruleset} is not written")));
    }
    let division = if ruleset.is_mlperf() { Division::Closed } else { Division::Open };
    Task::in_ruleset(ruleset, division, benchmark).ok_or_else(|| {
        preset.broken(format!(
            "ruleset {ruleset} has no target for {benchmark}, which then needs a DEFINITION"
        ))
    })
}

fn rcp_at(ruleset: &Ruleset, benchmark: &str, batch_size: u64) -> Option<Comparison> {
    let facts = ruleset.facts(benchmark)?;
    let sampling =
        Sampling { runs: facts.runs, trim: facts.dropped, allowance: facts.rcp_allowance };
    let reference = if ruleset.is_mlperf() {
        Reference::new(&trainmark_rcp::official(ruleset.name, benchmark), sampling, Pruning::Pruned)
    } else {
        Reference::new(&trainmark_rcp::mini(benchmark), sampling, Pruning::Full)
    };
    reference.at(batch_size as f64)
}

/// The samples that the reference needs on average, if an RCP covers this batch size.
pub(crate) fn expected_samples(ruleset: &Ruleset, benchmark: &str, batch_size: u64) -> Option<f64> {
    let facts = ruleset.facts(benchmark)?;
    let work = rcp_at(ruleset, benchmark, batch_size)?.mean - facts.work_at_start;
    Some(work * facts.samples_in_epoch(batch_size as f64).unwrap_or(1.0))
}
