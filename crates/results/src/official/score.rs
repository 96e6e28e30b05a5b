//! The time and the energy that the official summarizer gives a set.

use trainmark_compliance::{Official, Span};

use crate::load::{LoadedRun, RunSet};
use crate::score::{WeakScaling, all_models_minutes, olympic_mean, standings};

#[derive(Default)]
pub(crate) struct OfficialScore {
    pub minutes: Option<f64>,
    pub joules: Option<f64>,
    /// Why the summarizer crashes on the power logs, if it does.
    pub power_fault: Option<String>,
    pub weak_scaling: Option<WeakScaling>,
}

/// The summarizer's column for a run folder. The earliest rounds call Mask R-CNN's `mask`.
pub(crate) fn column_name(benchmark: &str) -> &str {
    if benchmark == "mask" { "maskrcnn" } else { benchmark }
}

impl OfficialScore {
    pub(super) fn of(set: &RunSet) -> Self {
        let spans: Vec<_> = set.official_runs().into_iter().map(span_of).collect();
        let times: Vec<_> = spans.iter().map(|span| span.map(Span::official_minutes)).collect();
        let mut score = Self::default();
        let energies = energies(set, &times).unwrap_or_else(|cause| {
            score.power_fault = Some(cause);
            Vec::new()
        });
        if set.place.is_weak_scaling {
            let weak_scaling = weak_scaling(set);
            if weak_scaling.instance_scale.is_some() {
                score.minutes = all_models_minutes(&spans, set.facts().runs);
            }
            score.joules = weak_scaling_joules(&energies);
            score.weak_scaling = Some(weak_scaling);
        } else {
            let dropped = set.facts().dropped;
            let standings = standings(&times, dropped);
            let scaled_mean = |values: &[Option<f64>]| {
                Some(olympic_mean(values, &standings, dropped)? * set.scaling.factor()?)
            };
            score.minutes = scaled_mean(&times);
            score.joules = scaled_mean(&energies);
        }
        if score.power_fault.is_some() || !is_summarized(set) {
            score.minutes = None;
        }
        score
    }
}

/// The summarizer times every log that passes, even an aborted one.
fn span_of(run: &LoadedRun) -> Option<Span> {
    if run.report.official == Official::Pass { run.report.official_run().span } else { None }
}

/// Whether the summarizer reads the folder, and survives its logs.
fn is_summarized(set: &RunSet) -> bool {
    let benchmark = set.benchmark();
    let has_column = set.ruleset.lists(benchmark) || column_name(benchmark) != benchmark;
    let crashes = set.official_runs().iter().any(|run| run.report.official == Official::Crash);
    set.ruleset.definition().is_none() && !crashes && (has_column || !set.place.is_in_package())
}

/// The joules of each run that has a time. There are none without power logs.
fn energies(set: &RunSet, times: &[Option<f64>]) -> Result<Vec<Option<f64>>, String> {
    let Some(logs) = &set.power else { return Ok(Vec::new()) };
    let mut energies = Vec::new();
    for (power, minutes) in logs.runs.iter().zip(times) {
        energies.push(match minutes {
            Some(minutes) => Some(power.watts.clone()? * (minutes * 60.0)),
            None => None,
        });
    }
    Ok(energies)
}

/// Here the official summarizer leaves out only the smallest.
fn weak_scaling_joules(energies: &[Option<f64>]) -> Option<f64> {
    let mut joules: Vec<f64> = energies.iter().flatten().copied().collect();
    joules.sort_by(f64::total_cmp);
    let counted = joules.get(1..).filter(|rest| !rest.is_empty())?;
    Some(counted.iter().sum::<f64>() / counted.len() as f64)
}

fn weak_scaling(set: &RunSet) -> WeakScaling {
    let accelerators = |run: &LoadedRun| {
        let count = |key| run.report.run.setting(key)?.to_integer();
        count("number_of_nodes")?.checked_mul(count("accelerators_per_node")?.max(1))
    };
    let passing = set.runs.iter().filter(|run| run.report.official == Official::Pass);
    let mut scales: Vec<_> = passing.map(accelerators).collect();
    let models = scales.len();
    scales.dedup();
    let instance_scale = if let [scale] = scales[..] { scale } else { None };
    WeakScaling { models, instance_scale }
}
