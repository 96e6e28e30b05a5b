//! Reads the JSON that `trainmark probe` printed.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::Probe;

/// The version of the JSON of a probe. One that states none is of version 1.
pub const PROBE_FORMAT_VERSION: u32 = 1;

/// Why a text is not the JSON of one or more probes.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BadProbes {
    /// It is not JSON, or a field has the wrong type. The error has the line.
    #[error("it is not the JSON of a probe: {0}")]
    Json(#[from] serde_json::Error),
    /// A later release wrote it.
    #[error("it is a probe of version {0}, and this release reads version {PROBE_FORMAT_VERSION}")]
    Version(u32),
    /// It has no speed, or one that nothing can have.
    #[error(
        "it is not the JSON of a probe: it needs a positive `samples_per_second`, and no negative time"
    )]
    NoSpeed,
    /// A benchmark of `probe all` could not be probed, so the rest would look better than it is.
    #[error("some of its probes failed")]
    Failures,
}

/// The output of `probe all` and of a sweep.
#[derive(Deserialize)]
struct Several {
    probes: Option<Vec<Probe>>,
    #[serde(default)]
    failures: Vec<IgnoredAny>,
}

/// Whether a text starts as the JSON of a probe does, and so is no log.
pub fn is_probe_json(text: &str) -> bool {
    text.trim_start().starts_with('{') && !text.contains(":::MLL")
}

/// The probes of a text, of which there is at least one.
pub fn parse_probes(text: &str) -> Result<Vec<Probe>, BadProbes> {
    let Several { probes, failures } = serde_json::from_str(text)?;
    if !failures.is_empty() {
        return Err(BadProbes::Failures);
    }
    let probes = match probes {
        Some(probes) => probes,
        None => vec![serde_json::from_str(text)?],
    };
    if let Some(later) = probes.iter().find(|probe| probe.version > PROBE_FORMAT_VERSION) {
        return Err(BadProbes::Version(later.version));
    }
    if probes.is_empty() || !probes.iter().all(has_speed) {
        return Err(BadProbes::NoSpeed);
    }
    Ok(probes)
}

fn has_speed(probe: &Probe) -> bool {
    let mut times = probe.profile.iter().map(|row| row.seconds);
    probe.throughput().is_normal()
        && probe.samples_per_second > 0.0
        && probe.step_seconds >= 0.0
        && probe.data_wait_seconds >= 0.0
        && times.all(|seconds| seconds >= 0.0)
}
