//! The settings of a configuration of NVIDIA's that cannot be checked on this machine.

use trainmark_rules::{Division, PresetKind};

use super::choices::{self, Choices};
use crate::benchmark::{Benchmark, presets_for};
use crate::refusal::Refusal;
use crate::request::{Purpose, Request};

/// What a configuration resolves to. Nothing about the machine or the data has been checked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Preview {
    /// The preset's name.
    pub preset: String,
    /// The division that the settings allow.
    pub division: Division,
    /// Why the run cannot be checked here.
    pub obstacle: String,
    /// The resolved configuration, as TOML.
    pub settings: String,
    /// What is worth knowing.
    pub notes: Vec<String>,
    /// What may keep the run from being what the user meant.
    pub warnings: Vec<String>,
}

/// Returns `None` if nothing keeps the whole of preflight from being made.
pub(crate) fn preview<B: Benchmark>(request: &Request) -> Result<Option<Preview>, Refusal> {
    if request.nvidia_variables.is_none() {
        return Ok(None);
    }
    let presets = presets_for::<B>(request)?;
    let choices = choices::make::<B>(&presets, request, Purpose::Run)?;
    let Some(obstacle) = obstacle(&choices, request) else { return Ok(None) };

    let Choices { preset, resolved, mut standing, .. } = choices;
    if let Some(batch_size) = resolved.settings.get("batch_size").and_then(toml::Value::as_integer)
    {
        standing.describe_rcp_coverage(batch_size as u64);
    }
    Ok(Some(Preview {
        preset: preset.name.to_owned(),
        division: standing.division,
        obstacle,
        settings: resolved.settings.to_string(),
        notes: standing.notes,
        warnings: standing.warnings,
    }))
}

/// Several ranks are a rehearsal of the job itself. For them, a wrong number of ranks or a missing
/// folder is a fault that preflight must report.
fn obstacle<C>(choices: &Choices<C>, request: &Request) -> Option<String> {
    let ranks = request.ranks.count();
    let is_alone = ranks == 1;
    if let Some(cluster) = choices.cluster
        && cluster.ranks() != ranks
    {
        let shape = format!("{} nodes of {} GPUs", cluster.nodes, cluster.gpus_per_node);
        return if is_alone { Some(format!("the configuration is for {shape}")) } else { None };
    }
    match &choices.data {
        None if choices.preset.kind == PresetKind::Reference => Some("no data is named".to_owned()),
        Some(folder) if is_alone && request.data.is_none() && !folder.exists() => {
            Some(format!("{} is not on this machine", folder.display()))
        }
        _ => None,
    }
}
