//! What a caller may choose about a check.

use trainmark_rcp::{Point, Pruning};
use trainmark_rules::Ruleset;

/// Where a BERT run's work is read from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BertWork {
    /// From `train_samples` if `epoch_num` is always 1.
    #[default]
    Detect,
    /// From `epoch_num`, as the official tools do by default.
    EpochNum,
    /// From `train_samples`, as they do with their flag.
    TrainSamples,
}

/// What becomes of logs that are named one by one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LooseLogs {
    /// Each gets a verdict, and none a score.
    #[default]
    EachAlone,
    /// Those of one benchmark form a set.
    Together,
}

/// The choices for a check. The default is that of `trainmark check`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Where it is `None`, that of a definition in the run folder applies, or else it is inferred.
    pub ruleset: Option<&'static Ruleset>,
    /// What becomes of logs that are named one by one.
    pub loose_logs: LooseLogs,
    /// Gives the official verdict of `--werror`, under which a repeated key fails a log.
    pub warnings_fail: bool,
    /// Lets a failed RCP test pass.
    pub bypass_rcp: bool,
    /// Skips the check of seeds.
    pub bypass_seeds: bool,
    /// Where a BERT run's work is read from.
    pub bert_work: BertWork,
    /// Whether the RCPs are pruned.
    pub pruning: Pruning,
    /// Stands in for the published points.
    pub custom_rcps: Option<Vec<Point>>,
    /// Makes the RCP test in the open division too.
    pub always_rcp: bool,
}
