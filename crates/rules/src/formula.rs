//! Rules that tie a value to the batch size, or to another value logged before it.

use std::fmt::{self, Display, Formatter};

use serde::Deserialize;

/// How a key's value follows from others. B stands for the global batch size.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[allow(missing_docs, reason = "each variant's formula names its fields")]
pub enum Formula {
    /// `value` × B / `batch`.
    Linear { value: f64, batch: f64 },
    /// From `low` × B / `batch` to `high` × B / `batch`.
    LinearRange { low: f64, high: f64, batch: f64 },
    /// `value` × √(B / `batch`).
    SquareRoot { value: f64, batch: f64 },
    /// `value` × √(`batch` / B).
    InverseSquareRoot { value: f64, batch: f64 },
    /// A whole multiple of `of`, or a whole fraction of it if B is less than `below_batch`.
    MultipleOrFraction { of: f64, below_batch: f64 },
    /// A list whose second item is a multiple of a tenth of this.
    SecondInTenthsOf(f64),
    /// This many steps, less those of the warm-up.
    RestAfterWarmup(f64),
    /// ⌈`total` × `batch` / B⌉ − ⌈`warmup` × `batch` / B⌉.
    ScaledDecay { total: f64, warmup: f64, batch: f64 },
    /// This many samples, rounded up to whole batches.
    WholeBatches(f64),
    /// The value of this other key.
    SameAs(String),
    /// B over the value of this other key.
    BatchOver(String),
    /// The first evaluation comes after ⌊`steps` + `samples` / B⌋ steps.
    FirstEvaluation { steps: f64, samples: f64 },
    /// Every step from ⌈`steps` + `samples` / B⌉ on is evaluated.
    EveryStepFrom { steps: f64, samples: f64 },
    /// Evaluations are `share` × `samples` apart, from (`slope` × B + `intercept`) / `divisor` on.
    EvaluationGrid { share: f64, samples: f64, slope: f64, intercept: f64, divisor: f64 },
}

impl Display for Formula {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Linear { value, batch } => write!(out, "{value:e} × B / {batch}"),
            Self::LinearRange { low, high, batch } => {
                write!(out, "between {low:e} and {high:e}, times B / {batch}")
            }
            Self::SquareRoot { value, batch } => write!(out, "{value:e} × √(B / {batch})"),
            Self::InverseSquareRoot { value, batch } => write!(out, "{value} × √({batch} / B)"),
            Self::MultipleOrFraction { of, below_batch } => {
                write!(out, "a multiple of {of}, or {of} / n if B is below {below_batch}")
            }
            Self::SecondInTenthsOf(base) => {
                write!(out, "a list whose second item is a multiple of {}", base / 10.0)
            }
            Self::RestAfterWarmup(total) => write!(out, "{total} less the warm-up steps"),
            Self::ScaledDecay { total, warmup, batch } => {
                write!(out, "⌈{total} × {batch} / B⌉ − ⌈{warmup} × {batch} / B⌉")
            }
            Self::WholeBatches(samples) => write!(out, "B × ⌈{samples} / B⌉"),
            Self::SameAs(key) => write!(out, "the value of `{key}`"),
            Self::BatchOver(key) => write!(out, "B / `{key}`"),
            Self::FirstEvaluation { steps, samples } => {
                write!(out, "the first `samples_count` at B × ⌊{steps} + {samples} / B⌋")
            }
            Self::EveryStepFrom { steps, samples } => {
                write!(out, "`samples_count` at every step from step ⌈{steps} + {samples} / B⌉")
            }
            Self::EvaluationGrid { share, samples, slope, intercept, divisor } => write!(
                out,
                "`samples_count` on multiples of B × ⌈{share} × {samples} / B⌉, \
                 starting with the first that reaches ⌊({slope} × B + {intercept}) / {divisor}⌋"
            ),
        }
    }
}
