//! The keys of a preset.

use serde::{Deserialize, Serialize};
use trainmark_harness::{Config, Invalid};

/// What a preset, `--config` and `--set` can set.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct ToyConfig {
    /// The points of one update, over all ranks.
    pub(crate) batch_size: u32,
    pub(crate) learning_rate: f64,
    /// A run that has not reached the target by then gives up.
    pub(crate) epochs: u32,
    /// Of the hidden layer.
    pub(crate) width: u32,
}

impl Config for ToyConfig {
    fn validate(&self) -> Result<(), Invalid> {
        Invalid::unless_counts(&[
            ("batch_size", self.batch_size),
            ("epochs", self.epochs),
            ("width", self.width),
        ])?;
        Invalid::unless_positive(&[("learning_rate", self.learning_rate)])
    }
}
