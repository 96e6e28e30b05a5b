//! The quality that a run has to reach.

use std::fmt::{self, Display, Formatter};

use serde::Deserialize;

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct Range {
    above: Option<f64>,
    at_least: Option<f64>,
    below: Option<f64>,
    at_most: Option<f64>,
}

impl Range {
    pub fn contains(&self, value: f64) -> bool {
        self.above.is_none_or(|bound| value > bound)
            && self.at_least.is_none_or(|bound| value >= bound)
            && self.below.is_none_or(|bound| value < bound)
            && self.at_most.is_none_or(|bound| value <= bound)
    }

    /// A bound of 1 only rules out percentages; any other upper bound is the goal itself.
    pub fn lower_is_better(&self) -> bool {
        self.at_most.is_some_and(|bound| bound != 1.0)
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
