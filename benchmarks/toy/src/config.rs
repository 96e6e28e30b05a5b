//! The keys of a preset.

use serde::{Deserialize, Serialize};
use trainmark_harness::{Config, Invalid};

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct ToyConfig {
    pub(crate) batch_size: u32,
    pub(crate) learning_rate: f64,
    pub(crate) epochs: u32,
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
