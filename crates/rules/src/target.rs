//! The quality that a run has to reach.

use std::fmt::{self, Display, Formatter};

use serde::Deserialize;

use crate::Definition;

/// The bound that a run's quality has to cross, and from which side.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    /// Higher is better, as for an accuracy.
    AtLeast(f64),
    /// Lower is better, as for a loss.
    AtMost(f64),
}

impl Goal {
    /// The bound itself.
    pub fn threshold(self) -> f64 {
        match self {
            Self::AtLeast(threshold) | Self::AtMost(threshold) => threshold,
        }
    }

    /// Whether the quality has to fall.
    pub fn lower_is_better(self) -> bool {
        matches!(self, Self::AtMost(_))
    }

    /// Whether an evaluation with this result ends the run. One that is not finite never does.
    pub fn is_met_by(self, quality: f64) -> bool {
        let is_within = match self {
            Self::AtLeast(threshold) => quality >= threshold,
            Self::AtMost(threshold) => quality <= threshold,
        };
        is_within && quality.is_finite()
    }
}

/// The qualities that meet a target.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct Range {
    above: Option<f64>,
    at_least: Option<f64>,
    below: Option<f64>,
    at_most: Option<f64>,
    /// Set for a user's goal. Only finite values meet it, and even an upper bound of 1 means that
    /// lower is better.
    #[serde(skip)]
    is_users_goal: bool,
}

impl Range {
    pub(crate) fn meeting(goal: Goal) -> Self {
        let unbounded = Self { is_users_goal: true, ..Self::default() };
        match goal {
            Goal::AtLeast(bound) => Self { at_least: Some(bound), ..unbounded },
            Goal::AtMost(bound) => Self { at_most: Some(bound), ..unbounded },
        }
    }

    /// What training has to reach. It is `None` for a range that only rules out impossible values.
    pub fn goal(&self) -> Option<Goal> {
        let threshold = self.threshold()?;
        if self.lower_is_better() {
            Some(Goal::AtMost(threshold))
        } else {
            Some(Goal::AtLeast(threshold))
        }
    }

    /// Whether this quality meets the target.
    pub fn contains(&self, value: f64) -> bool {
        (value.is_finite() || !self.is_users_goal)
            && self.above.is_none_or(|bound| value > bound)
            && self.at_least.is_none_or(|bound| value >= bound)
            && self.below.is_none_or(|bound| value < bound)
            && self.at_most.is_none_or(|bound| value <= bound)
    }

    /// Whether the quality has to fall.
    ///
    /// In MLPerf's rules a bound of 1 only rules out percentages; any other upper bound is the goal itself.
    pub fn lower_is_better(&self) -> bool {
        self.at_most.is_some_and(|bound| bound != 1.0 || self.is_users_goal)
    }

    /// The bound that training has to cross.
    pub fn threshold(&self) -> Option<f64> {
        if self.lower_is_better() { self.at_most } else { self.at_least.or(self.above) }
    }
}

impl Display for Range {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let bounds = [
            ("above", self.above),
            ("at least", self.at_least),
            ("below", self.below),
            ("at most", self.at_most),
        ];
        let stated = bounds.iter().filter_map(|&(name, bound)| Some(format!("{name} {}", bound?)));
        out.write_str(&stated.collect::<Vec<_>>().join(" and "))
    }
}

/// Some evaluation of the run has to meet this.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Target {
    /// The key of an evaluation.
    pub key: String,
    /// The metadata entry that says how far training had come.
    pub progress: String,
    /// For a quality that is one number.
    pub range: Range,
    /// For a quality with several named parts, all of which must hold.
    pub metrics: Vec<(String, Range)>,
    /// Whether each metric comes in its own record, named by the metadata entry `metric`.
    pub one_record_per_metric: bool,
    large_batch: Option<LargeBatch>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
struct LargeBatch {
    from: f64,
    at_least: f64,
}

impl Default for Target {
    fn default() -> Self {
        Self {
            key: "eval_accuracy".to_owned(),
            progress: "epoch_num".to_owned(),
            range: Range::default(),
            metrics: Vec::new(),
            one_record_per_metric: false,
            large_batch: None,
        }
    }
}

impl Target {
    pub(crate) fn of_definition(definition: &Definition) -> Self {
        let mut target = Self { range: Range::meeting(definition.goal), ..Self::default() };
        if let Some(work) = &definition.work {
            target.progress.clone_from(work);
        }
        target
    }

    /// The range at a batch size; `None` if it depends on a batch size that is not known.
    pub fn range_at(&self, batch_size: Option<f64>) -> Option<Range> {
        match self.large_batch {
            Some(large) if batch_size? >= large.from => {
                Some(Range { at_least: Some(large.at_least), ..self.range })
            }
            _ => Some(self.range),
        }
    }
}

impl Display for Target {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let metrics: Vec<_> =
            self.metrics.iter().map(|(name, range)| format!("{name} {range}")).collect();
        write!(out, "{}{}", self.range, metrics.join(", "))?;
        match self.large_batch {
            Some(LargeBatch { from, at_least }) => {
                write!(out, " ({at_least} from batch size {from})")
            }
            None => Ok(()),
        }
    }
}
