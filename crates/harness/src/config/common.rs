//! The keys that every benchmark has.

use serde::Deserialize;

use super::validation::{Invalid, require};

const STATUSES: [&str; 4] = ["onprem", "cloud", "preview", "research"];

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Common {
    /// Replaces the target of the ruleset.
    pub target: Option<f64>,
    pub submission_org: Option<String>,
    pub submission_platform: Option<String>,
    pub submission_status: Option<String>,
}

impl Common {
    pub(super) const KEYS: [&str; 4] =
        ["target", "submission_org", "submission_platform", "submission_status"];

    pub(super) fn validate(&self, quality_is_fraction: bool) -> Result<(), Invalid> {
        if let Some(target) = self.target {
            if quality_is_fraction {
                require(0.0 < target && target < 1.0, "target", "between 0 and 1")?;
            }
            require(target.is_finite(), "target", "a finite number")?;
        }
        require(self.submission_org.as_deref() != Some(""), "submission_org", "a name")?;
        require(self.submission_platform.as_deref() != Some(""), "submission_platform", "a name")?;
        if let Some(status) = &self.submission_status {
            let is_known = STATUSES.contains(&status.as_str());
            require(is_known, "submission_status", format!("one of {STATUSES:?}"))?;
        }
        Ok(())
    }
}
