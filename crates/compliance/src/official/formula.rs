//! Evaluates the formulas. Some are tested for exact equality, so the order of operations matters.

use trainmark_mllog::{Event, Value};
use trainmark_rules::Formula;

use super::history::History;
use super::test::is_whole;

const TOLERANCE: f64 = 1e-9;

/// `None` if the formula needs a number that has not been logged by now.
pub(super) fn holds(formula: &Formula, event: &Event, history: &History) -> Option<bool> {
    let logged = || event.value.as_f64();
    let batch_size = || history.number("global_batch_size");
    let expected = || expected(formula, event, history);
    let samples_count = || event.metadata.get("samples_count");
    let is_first = history.count(&event.key) == 0;
    Some(match *formula {
        Formula::Linear { value, batch } => logged()? * batch == batch_size()? * value,
        Formula::LinearRange { low, high, batch } => {
            let lowest = low * batch_size()? / batch * (1.0 - TOLERANCE);
            let highest = high * batch_size()? / batch * (1.0 + TOLERANCE);
            (lowest..=highest).contains(&logged()?)
        }
        Formula::SquareRoot { .. } | Formula::InverseSquareRoot { .. } => {
            (logged()? - expected()?).abs() < TOLERANCE
        }
        Formula::MultipleOrFraction { of, below_batch } => {
            let logged = logged()?;
            is_whole(logged / of)
                || (batch_size()? < below_batch && logged.is_finite() && is_whole(of / logged))
        }
        Formula::SecondInTenthsOf(base) => {
            let Value::List(items) = &event.value else { return None };
            is_whole(10.0 * (items.get(1)?.as_f64()? / base - 1.0))
        }
        Formula::RestAfterWarmup(_) | Formula::WholeBatches(_) => logged()? == expected()?,
        Formula::ScaledDecay { .. } => {
            // The official rule reads the warm-up, although it does not use it.
            history.of("opt_learning_rate_warmup_steps")?;
            logged()? == expected()?
        }
        Formula::SameAs(ref key) => {
            event.value == *history.of(key).map_or(&Value::Null, |key| &key.latest)
        }
        Formula::BatchOver(ref key) => batch_size()? == history.number(key)? * logged()?,
        Formula::FirstEvaluation { .. } => {
            !is_first || samples_count()?.to_integer()? as f64 == expected()?
        }
        Formula::EveryStepFrom { .. } => samples_count()?.as_f64()? == expected()?,
        Formula::EvaluationGrid { share, samples, .. } => {
            let count = samples_count()?.as_f64()?;
            let is_on_grid = count % grid_interval(share, samples, batch_size()?) == 0.0;
            is_on_grid && (!is_first || count == expected()?)
        }
    })
}

/// The number that the formula gives, if it gives just one and its inputs have been logged.
pub(super) fn expected(formula: &Formula, event: &Event, history: &History) -> Option<f64> {
    let batch_size = || history.number("global_batch_size");
    Some(match *formula {
        Formula::Linear { value, batch } => batch_size()? * value / batch,
        Formula::SquareRoot { value, batch } => value * (batch_size()? / batch).sqrt(),
        Formula::InverseSquareRoot { value, batch } => value * (batch / batch_size()?).sqrt(),
        Formula::RestAfterWarmup(total) => {
            total - history.number("opt_learning_rate_warmup_steps")?
        }
        Formula::ScaledDecay { total, warmup, batch } => {
            (total * batch / batch_size()?).ceil() - (warmup * batch / batch_size()?).ceil()
        }
        Formula::WholeBatches(samples) => (samples / batch_size()?).ceil() * batch_size()?,
        Formula::SameAs(ref key) => history.number(key)?,
        Formula::BatchOver(ref key) => batch_size()? / history.number(key)?,
        Formula::FirstEvaluation { steps, samples } => {
            batch_size()? * (steps + samples / batch_size()?).floor()
        }
        Formula::EveryStepFrom { steps, samples } => {
            let first_step = (steps + samples / batch_size()?).ceil();
            batch_size()? * (first_step + history.evaluations_since_batch_size as f64)
        }
        Formula::EvaluationGrid { share, samples, slope, intercept, divisor } => {
            if history.count(&event.key) > 0 {
                return None;
            }
            let interval = grid_interval(share, samples, batch_size()?);
            let earliest = ((slope * batch_size()? + intercept) / divisor).floor();
            (earliest / interval).ceil() * interval
        }
        Formula::LinearRange { .. }
        | Formula::MultipleOrFraction { .. }
        | Formula::SecondInTenthsOf(_) => return None,
    })
}

/// What the value should have been, worked out as far as the log allows.
pub(super) fn describe(formula: &Formula, event: &Event, history: &History) -> String {
    if let Some(number) = expected(formula, event, history) {
        return format!("{number} ({formula})");
    }
    match (formula, history.number("global_batch_size")) {
        (&Formula::LinearRange { low, high, batch }, Some(batch_size)) => {
            let scale = batch_size / batch;
            format!("{} to {} ({formula})", low * scale, high * scale)
        }
        (&Formula::EvaluationGrid { share, samples, .. }, Some(batch_size)) => {
            format!("a multiple of {} ({formula})", grid_interval(share, samples, batch_size))
        }
        _ => formula.to_string(),
    }
}

fn grid_interval(share: f64, samples: f64, batch_size: f64) -> f64 {
    (share * samples / batch_size).ceil().max(1.0) * batch_size
}
