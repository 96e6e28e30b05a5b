//! From the speed of a few updates to the time of a whole reference run.

use trainmark_rules::Division;
use trainmark_speed::{EvaluationSlice, Probe, Projection, Published};

use crate::preflight::{Briefing, Fitted, expected_samples};

const TRAINING_ONLY: &str =
    "a projection, not a result: it leaves out evaluation and waiting for data";
const SCALED: &str = "a projection, not a result: the probe's speed is scaled by FLOPs to the \
                      whole model, and to the samples that the reference needs on average";

/// Projects a closed run's own settings, if an RCP covers them.
pub(super) fn add_for_closed_run(probe: &mut Probe, briefing: &Briefing) {
    let Briefing { ruleset, benchmark, batch_size, division, .. } = *briefing;
    if division == Division::Closed
        && let Some(samples) = expected_samples(ruleset, benchmark, batch_size)
    {
        let mut projection = Projection::default();
        projection.samples = samples;
        projection.minutes = samples / probe.samples_per_second / 60.0;
        projection.note = TRAINING_ONLY.to_owned();
        probe.projection = Some(projection);
    }
}

/// Projects the whole preset that the probe was fitted from, with its waits and its evaluations.
pub(super) fn add_for_fitted(probe: &mut Probe, fitted: &Fitted, slice_seconds: f64) {
    let evaluation_seconds = slice_seconds * fitted.model_scale / fitted.evaluation_share;
    probe.evaluation =
        Some(EvaluationSlice { seconds: slice_seconds, projected_seconds: evaluation_seconds });
    let Some(samples) = fitted.expected_samples else { return };

    // The loaders work beside the model, so a larger model would hide a wait and not lengthen it.
    let sample_seconds =
        (fitted.model_scale / probe.samples_per_second).max(1.0 / probe.throughput());
    let all_evaluation_seconds = fitted.evaluations * evaluation_seconds;
    let seconds = samples * sample_seconds + all_evaluation_seconds;

    let mut projection = Projection::default();
    projection.samples = samples;
    projection.minutes = seconds / 60.0;
    projection.evaluation_minutes = Some(all_evaluation_seconds / 60.0);
    projection.note = SCALED.to_owned();
    probe.projection = Some(projection);
    probe.published = Some(Published {
        accelerator: fitted.published.accelerator.to_owned(),
        source: fitted.published.source.to_owned(),
        samples_per_second: fitted.published.samples_per_second,
        ratio: samples / seconds / fitted.published.samples_per_second,
    });
}
