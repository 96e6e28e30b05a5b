//! How a run stands under its rules: its target, its division, and whether it could be submitted.

use trainmark_clock::Task;
use trainmark_rcp::{Basis, Pruning, Reference, Sampling};
use trainmark_rules::{Division, PresetKind, Ruleset};

use crate::config::{Config, Preset, Presets, Resolved};
use crate::refusal::Refusal;
use crate::request::{Purpose, SeedChoice};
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
    /// Why the run could not be submitted, although it may be closed.
    pub irregularities: Vec<String>,
}

impl<'a> Standing<'a> {
    /// What follows from the configuration alone.
    pub fn new<C: Config>(
        presets: &Presets,
        preset: &'a Preset,
        resolved: &Resolved<C>,
        tunable: &[&str],
    ) -> Result<Self, Refusal> {
        let mut standing = Self {
            preset,
            task: task_of(preset)?,
            ruleset: preset.ruleset,
            division: Division::Open,
            notes: Vec::new(),
            warnings: Vec::new(),
            irregularities: Vec::new(),
        };
        let moved_target = standing.move_target(resolved.common.target);
        if !standing.is_mlperf_benchmark() {
            standing.notes.push(not_mlperf_note(preset));
            standing.warnings.extend(moved_target);
            return Ok(standing);
        }
        let mut departures = resolved.departures_from(presets.baseline_of(preset), tunable)?;
        departures.extend(moved_target);
        if departures.is_empty() {
            standing.division = Division::Closed;
        }
        for departure in departures {
            standing.warnings.push(format!("this run is in the open division: {departure}"));
        }
        Ok(standing)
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
    pub fn assess(&mut self, workload: &Workload, seed: SeedChoice, purpose: Purpose) {
        if !self.is_mlperf_benchmark() {
            return;
        }
        self.irregularities.clone_from(&workload.irregularities);
        if self.division == Division::Closed && purpose == Purpose::Run {
            if let SeedChoice::Typed(seed) = seed {
                let cause = format!("the seed {seed} was typed, and closed seeds must be random");
                self.irregularities.push(cause);
            }
            self.describe_rcp_coverage(workload.schedule.batch_size);
        }
        for irregularity in &self.irregularities {
            self.warnings.push(format!("not fit for submission: {irregularity}"));
        }
    }

    /// Closed runs must converge no sooner than a reference convergence point (RCP) allows.
    fn describe_rcp_coverage(&mut self, batch_size: u64) {
        let uncovered = format!("no RCP covers batch size {batch_size}");
        match rcp_basis(self.preset.ruleset, self.preset.benchmark, batch_size) {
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

fn rcp_basis(ruleset: &Ruleset, benchmark: &str, batch_size: u64) -> Option<Basis> {
    let facts = ruleset.facts(benchmark)?;
    let sampling =
        Sampling { runs: facts.runs, trim: facts.dropped, allowance: facts.rcp_allowance };
    let points = trainmark_rcp::official(ruleset.name, benchmark);
    let comparison = Reference::new(&points, sampling, Pruning::Pruned).at(batch_size as f64)?;
    Some(comparison.basis)
}
