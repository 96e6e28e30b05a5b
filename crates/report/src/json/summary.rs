//! The JSON of `summarize`.

use std::borrow::Cow;

use serde::Serialize;
use trainmark_results::{CheckedRun, Judgement, SetReport, Standing};

use super::{Entrant, FORMAT_VERSION, JsonFinding, Phases, Verdict, reason_of, text_of};
use crate::checked::Checked;
use crate::words::{preset_note, standing_name};

#[derive(Serialize)]
pub(super) struct Summary<'a> {
    version: u32,
    sets: Vec<Set<'a>>,
}

impl<'a> Summary<'a> {
    pub fn of(judgement: &'a Judgement) -> Self {
        Self { version: FORMAT_VERSION, sets: judgement.all_sets().map(Set::of).collect() }
    }
}

#[derive(Serialize)]
pub(super) struct Set<'a> {
    path: Cow<'a, str>,
    benchmark: &'a str,
    ruleset: &'static str,
    verdict: Verdict,
    reason: Option<String>,
    #[serde(flatten)]
    entrant: Entrant<'a>,
    metric: String,
    lower_is_better: bool,
    target: Option<f64>,
    work_unit: Option<String>,
    throughput_unit: Option<String>,
    official_minutes: Option<f64>,
    minutes: Option<f64>,
    normalised_minutes: Option<f64>,
    provisional: bool,
    mlperf: bool,
    note: Option<String>,
    irregularity: Option<&'a str>,
    scaling_factor: f64,
    joules: Option<f64>,
    spread: Option<Spread>,
    weak_scaling: Option<WeakScaling>,
    phase_seconds: Option<Phases>,
    runs: Vec<Run<'a>>,
    findings: Vec<JsonFinding<'a>>,
}

#[derive(Serialize)]
struct Spread {
    fastest: f64,
    slowest: f64,
    variation: f64,
}

#[derive(Serialize)]
struct WeakScaling {
    models: usize,
    instance_scale: Option<f64>,
}

impl<'a> Set<'a> {
    pub fn of(set: &'a SetReport) -> Self {
        let about = set.about();
        let score = &set.score;
        let runs = set.runs.iter().zip(&score.standings);
        Self {
            path: text_of(&set.path),
            benchmark: &set.benchmark,
            ruleset: set.ruleset.name,
            verdict: Verdict::of(set.passes()),
            reason: reason_of(&Checked::set(set)),
            entrant: Entrant::of(set),
            metric: about.metric,
            lower_is_better: about.lower_is_better,
            target: set.typical_run().and_then(|run| run.curve.target),
            work_unit: about.work_unit,
            throughput_unit: set.runs.iter().find_map(|run| Some(set.throughput(run)?.unit)),
            official_minutes: score.official_minutes,
            minutes: score.minutes,
            normalised_minutes: score.normalised_minutes,
            provisional: score.provisional,
            mlperf: set.non_mlperf_preset.is_none(),
            note: preset_note(set),
            irregularity: set.irregularity(),
            scaling_factor: score.scaling_factor,
            joules: score.joules,
            spread: score.spread.map(|spread| Spread {
                fastest: spread.fastest,
                slowest: spread.slowest,
                variation: spread.variation,
            }),
            weak_scaling: score.weak_scaling.map(|weak| WeakScaling {
                models: weak.models,
                instance_scale: weak.instance_scale.map(|scale| scale as f64),
            }),
            phase_seconds: Phases::of(set),
            runs: runs.map(|(run, &standing)| Run::of(set, run, standing)).collect(),
            findings: JsonFinding::of_all(&set.findings),
        }
    }
}

#[derive(Serialize)]
struct Run<'a> {
    path: Cow<'a, str>,
    minutes: Option<f64>,
    failure: Option<&'a String>,
    standing: &'static str,
    /// As logged, so DLRM's is one more than its epochs.
    work: Option<f64>,
    work_done: Option<f64>,
    quality: Option<f64>,
    throughput: Option<f64>,
    seed: Option<u64>,
}

impl<'a> Run<'a> {
    fn of(set: &SetReport, run: &'a CheckedRun, standing: Standing) -> Self {
        Self {
            path: text_of(&run.path),
            minutes: run.minutes.as_ref().ok().copied(),
            failure: run.minutes.as_ref().err(),
            standing: standing_name(standing),
            work: run.work,
            work_done: set.work_done(run),
            quality: run.quality(),
            throughput: set.throughput(run).map(|throughput| throughput.per_second),
            seed: run.seed.and_then(|seed| u64::try_from(seed).ok()),
        }
    }
}
