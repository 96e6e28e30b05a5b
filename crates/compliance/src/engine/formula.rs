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
    let warmup_steps = || history.number("opt_learning_rate_warmup_steps");
    let samples_count = || event.metadata.get("samples_count");
    let is_first = history.count(&event.key) == 0;
    Some(match *formula {
        Formula::Linear { value, batch } => logged()? * batch == batch_size()? * value,
        Formula::LinearRange { low, high, batch } => {
            let (low, high) = (low * batch_size()? / batch, high * batch_size()? / batch);
            (low * (1.0 - TOLERANCE)..=high * (1.0 + TOLERANCE)).contains(&logged()?)
        }
        Formula::SquareRoot { value, batch } => {
            (logged()? - value * (batch_size()? / batch).sqrt()).abs() < TOLERANCE
        }
        Formula::InverseSquareRoot { value, batch } => {
            (logged()? - value * (batch / batch_size()?).sqrt()).abs() < TOLERANCE
        }
        Formula::MultipleOrFraction { of, below_batch } => {
            is_whole(logged()? / of)
                || (batch_size()? < below_batch
                    && logged()?.is_finite()
                    && is_whole(of / logged()?))
        }
        Formula::SecondInTenthsOf(base) => {
            let Value::List(items) = &event.value else { return None };
            is_whole(10.0 * (items.get(1)?.as_f64()? / base - 1.0))
        }
        Formula::RestAfterWarmup(total) => logged()? == total - warmup_steps()?,
        Formula::ScaledDecay { total, warmup, batch } => {
            history.of("opt_learning_rate_warmup_steps")?;
            logged()?
                == (total * batch / batch_size()?).ceil() - (warmup * batch / batch_size()?).ceil()
        }
        Formula::WholeBatches(samples) => {
            logged()? == (samples / batch_size()?).ceil() * batch_size()?
        }
        Formula::SameAs(ref key) => {
            event.value == *history.of(key).map_or(&Value::Null, |key| &key.latest)
        }
        Formula::BatchOver(ref key) => batch_size()? == history.number(key)? * logged()?,
        Formula::FirstEvaluation { steps, samples } => {
            !is_first
                || samples_count()?.to_integer()? as f64
                    == batch_size()? * (steps + samples / batch_size()?).floor()
        }
        Formula::EveryStepFrom { steps, samples } => {
            let step = (steps + samples / batch_size()?).ceil()
                + history.evaluations_since_batch_size as f64;
            samples_count()?.as_f64()? == batch_size()? * step
        }
        Formula::EvaluationGrid { share, samples, slope, intercept, divisor } => {
            let (batch, count) = (batch_size()?, samples_count()?.as_f64()?);
            let interval = (share * samples / batch).ceil().max(1.0) * batch;
            let first =
                (((slope * batch + intercept) / divisor).floor() / interval).ceil() * interval;
            count % interval == 0.0 && (!is_first || count == first)
        }
    })
}
