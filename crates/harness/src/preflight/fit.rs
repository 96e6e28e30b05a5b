//! Fits a reference preset to the machine and to a probe's time, and generates its files.

use std::path::PathBuf;

use tempfile::TempDir;
use trainmark_rules::PresetKind;
use trainmark_speed::{Reason, Reduction};

use super::cluster::Placement;
use super::data::DataChoice;
use super::standing::expected_samples;
use crate::benchmark::Benchmark;
use crate::config::{Assignment, Preset, Resolved, resolve};
use crate::context::Context;
use crate::fitting::{Fitting, PublishedRate, Setting};
use crate::memory;
use crate::refusal::{Refusal, RefusalKind, from_another_rank};
use crate::request::{Fit, Request};

/// An update is sized for these speeds, and not for a measured one, so that every probe of one
/// machine has the same shape.
const NOMINAL_THREAD_FLOPS: f64 = 50e9;
const NOMINAL_GPU_FLOPS: f64 = 100e12;

/// At that speed, so many updates fit into the probe's time.
const UPDATES: f64 = 4.0;

/// The shares of the free memory that the model may take. The host has other work, and the files.
const HOST_MEMORY_SHARE: f64 = 0.6;
const GPU_MEMORY_SHARE: f64 = 0.85;

/// A reduction is made only if it saves this share.
const LEAST_SAVING: f64 = 0.02;

/// How a fitted probe relates to the reference run.
pub(crate) struct Fitted {
    pub reductions: Vec<Reduction>,
    /// A sample's FLOPs in the preset's model, over those in the fitted one.
    pub model_scale: f64,
    /// The share of the official evaluation set that the generated one stands for.
    pub evaluation_share: f64,
    /// The samples that the reference needs at the preset's batch size, if an RCP says.
    pub expected_samples: Option<f64>,
    /// The evaluations during so many samples.
    pub evaluations: f64,
    pub published: PublishedRate,
    /// The generated files.
    pub folder: PathBuf,
    /// Removes them in the end. Only the first rank of each node has it.
    _owned_folder: Option<TempDir>,
}

/// Every rank must call it, on the run's threads.
pub(super) fn fit<B: Benchmark>(
    fit: &Fit,
    preset: &Preset,
    request: &Request,
    context: &Context,
    placement: &Placement,
) -> Result<(Resolved<B::Config>, Fitted), Refusal> {
    let fitting = require_fitting::<B>(preset, request)?;
    let as_asked = resolve::<B::Config>(preset, Vec::new(), request)?;
    let settings = fitting.settings(&as_asked.config, context);
    let mut draft = Draft::<B> { fitting, preset, request, context, settings, made: Vec::new() };
    match fit {
        Fit::ToSeconds(seconds) => {
            draft.reduce(Reason::Time, flops_budget(*seconds, context)?)?;
            draft.reduce(Reason::Memory, memory_budget(context, placement)?)?;
        }
        Fit::Like(reductions) => draft.repeat(reductions)?,
    }
    let resolved = draft.resolve(None)?;

    let mut owned_folder = None;
    let (folder, evaluation_share) = context.once_per_node(&std::env::temp_dir(), || {
        let mut write = || {
            let folder = tempfile::Builder::new().prefix("trainmark-probe-").tempdir()?;
            let folder = owned_folder.insert(folder).path();
            Ok((folder.to_owned(), fitting.write_files(&resolved.config, context, folder)?))
        };
        write().map_err(cannot_write)
    })?;

    let whole: B::Config = preset.config()?;
    let batch_size = DataChoice::Generated.plan::<B>(&whole, context)?.workload.schedule.batch_size;
    let expected_samples = expected_samples(preset.ruleset, B::NAME, batch_size);
    let fitted = Fitted {
        reductions: draft.made,
        model_scale: fitting.sample_flops(&whole) / fitting.sample_flops(&resolved.config),
        evaluation_share,
        expected_samples,
        evaluations: expected_samples.map_or(0.0, |samples| fitting.evaluations(&whole, samples)),
        published: fitting.published_rate(),
        folder,
        _owned_folder: owned_folder,
    };
    Ok((resolved, fitted))
}

fn require_fitting<B: Benchmark>(
    preset: &Preset,
    request: &Request,
) -> Result<&'static dyn Fitting<B::Config>, Refusal> {
    let Some(fitting) = B::FITTING else {
        let cause = format!("{} cannot be fitted to a machine", B::NAME);
        return Err(Refusal::bad_setting(cause, "leave out --fit"));
    };
    if preset.kind != PresetKind::Reference {
        let cause = format!("only a reference preset can be fitted, and not {}", preset.name);
        return Err(Refusal::bad_setting(cause, "leave out --fit or --preset"));
    }
    if request.data.is_some() || request.nvidia_variables.is_some() {
        let cause = "a fitted probe makes its own data and sizes";
        return Err(Refusal::bad_setting(cause, "leave out --data and --nvidia-env"));
    }
    Ok(fitting)
}

fn cannot_write(error: crate::Failure) -> Refusal {
    let folder = std::env::temp_dir();
    let cause = format!("cannot write the probe's data in {}: {error}", folder.display());
    Refusal::of_kind(RefusalKind::Write, cause, "set TMPDIR to a folder with 2 GB free")
        .with_source(error)
}

/// The FLOPs of one update, over all ranks.
fn flops_budget(seconds: f64, context: &Context) -> Result<f64, Refusal> {
    let own_speed = match context.backend.gpu() {
        Some(_) => NOMINAL_GPU_FLOPS,
        None => NOMINAL_THREAD_FLOPS * rayon::current_num_threads() as f64,
    };
    Ok(context.ranks.count() as f64 * least_of_ranks(own_speed, context)? * seconds / UPDATES)
}

/// The bytes of one rank.
fn memory_budget(context: &Context, placement: &Placement) -> Result<f64, Refusal> {
    let own_bytes = match context.backend.gpu() {
        Some(gpu) => {
            GPU_MEMORY_SHARE * gpu.free_bytes().map_err(super::device::gpu_refusal)? as f64
        }
        None => HOST_MEMORY_SHARE * memory::limit(placement.ranks_on_node as u64).bytes as f64,
    };
    least_of_ranks(own_bytes, context)
}

fn least_of_ranks(own: f64, context: &Context) -> Result<f64, Refusal> {
    let all = context.ranks.all_gather(&[own]).map_err(from_another_rank)?;
    Ok(all.concat().into_iter().fold(own, f64::min))
}

/// A configuration while it is being made smaller. What the user has set stays as it is.
struct Draft<'a, B: Benchmark> {
    fitting: &'static dyn Fitting<B::Config>,
    preset: &'a Preset,
    request: &'a Request,
    context: &'a Context,
    /// The changes to the preset so far. Later ones win.
    settings: Vec<Setting>,
    made: Vec<Reduction>,
}

impl<B: Benchmark> Draft<'_, B> {
    /// The configuration so far, or what one more change would make of it.
    fn resolve(&self, further: Option<&Setting>) -> Result<Resolved<B::Config>, Refusal> {
        let mut assignments = Vec::new();
        for Setting { key, value } in self.settings.iter().chain(further).cloned() {
            assignments.push(Assignment { key, value, origin: "--fit".to_owned() });
        }
        resolve(self.preset, assignments, self.request)
    }

    /// The FLOPs of an update, or the bytes of the rank that needs most.
    fn cost(&self, config: &B::Config, reason: Reason) -> Result<f64, Refusal> {
        let workload = DataChoice::Generated.plan::<B>(config, self.context)?.workload;
        match reason {
            Reason::Time => {
                Ok(workload.schedule.batch_size as f64 * self.fitting.sample_flops(config))
            }
            Reason::Memory => Ok(-least_of_ranks(-workload.memory_bytes, self.context)?),
        }
    }

    /// Stops early if nothing helps. Preflight then refuses a model that is still too large.
    fn reduce(&mut self, reason: Reason, budget: f64) -> Result<(), Refusal> {
        loop {
            let current = self.resolve(None)?;
            let cost = self.cost(&current.config, reason)?;
            if cost <= budget {
                return Ok(());
            }
            let Some(setting) = self.first_that_saves(&current.config, reason, cost)? else {
                return Ok(());
            };
            self.note(&setting, &current, reason);
            self.settings.push(setting);
        }
    }

    fn first_that_saves(
        &self,
        config: &B::Config,
        reason: Reason,
        cost: f64,
    ) -> Result<Option<Setting>, Refusal> {
        let ranks = self.context.ranks.count() as u32;
        for setting in self.fitting.reductions(config, ranks).into_iter().flatten() {
            // One that does not go with the other settings is passed over.
            if let Ok(smaller) = self.resolve(Some(&setting))
                && self.cost(&smaller.config, reason)? <= (1.0 - LEAST_SAVING) * cost
            {
                return Ok(Some(setting));
            }
        }
        Ok(None)
    }

    fn note(&mut self, setting: &Setting, before: &Resolved<B::Config>, reason: Reason) {
        let to = serde_json::json!(setting.value);
        match self.made.iter_mut().find(|made| made.key == setting.key) {
            Some(made) => {
                made.to = to;
                made.reason = reason;
            }
            None => {
                let from = serde_json::json!(before.settings.get(&setting.key));
                self.made.push(Reduction { key: setting.key.clone(), from, to, reason });
            }
        }
    }

    /// Makes the reductions of an earlier probe.
    fn repeat(&mut self, reductions: &[Reduction]) -> Result<(), Refusal> {
        for Reduction { key, to, .. } in reductions {
            let value = toml::Value::try_from(to).map_err(|error| {
                Refusal::bad_setting(format!("`{key}` cannot be {to}: {error}"), "fit it anew")
            })?;
            self.settings.push(Setting::new(key, value));
        }
        self.made = reductions.to_vec();
        Ok(())
    }
}
