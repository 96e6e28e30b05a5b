//! The records that describe a run: those before the clock starts, and those after it stops.

use std::env::consts::{ARCH, OS};
use std::path::PathBuf;
use std::time::Duration;

use trainmark_clock::{Entry, Value};
use trainmark_nn::{Backend, Ranks};

use crate::config::Common;
use crate::fingerprint::fingerprint;
use crate::preflight::{Briefing, Remarks};
use crate::schedule::ProgressUnit;
use crate::workload::Workload;
use crate::{memory, page_cache};

/// The version of the records whose keys start with `trainmark_`.
const FORMAT_VERSION: u32 = 1;

/// Drops the data from every node's page cache, and returns the record that says how that went.
pub(super) fn clear_cache(files: &[PathBuf], ranks: &Ranks) -> Entry {
    let own_reason = match page_cache::drop_files(files) {
        Ok(()) => String::new(),
        Err(still_cached) => still_cached.to_string(),
    };
    let Ok(reasons) = ranks.all_gather(own_reason.as_bytes()) else {
        // Another rank has failed. The first update will say why.
        return Entry::new("cache_clear", false);
    };
    match reasons.iter().find(|reason| !reason.is_empty()) {
        Some(reason) => {
            Entry::new("cache_clear", false).with("reason", &*String::from_utf8_lossy(reason))
        }
        None => Entry::new("cache_clear", true),
    }
}

/// Who ran what, and on which build.
pub(super) fn identity(briefing: &Briefing, common: &Common) -> Vec<Entry> {
    let platform = match &common.submission_platform {
        Some(name) => name.clone(),
        None => format!("{ARCH}-{}-threads", briefing.threads),
    };
    let profile = if cfg!(debug_assertions) { "debug" } else { "release" };
    let build = Value::object([
        ("version", env!("CARGO_PKG_VERSION").into()),
        ("profile", profile.into()),
        ("target", format!("{ARCH}-{OS}").into()),
        ("kernels", briefing.kernels.as_str().into()),
        ("threads", briefing.threads.into()),
        ("ranks", briefing.ranks.into()),
    ]);
    vec![
        Entry::new("submission_org", common.submission_org.as_deref().unwrap_or("unnamed")),
        Entry::new("submission_platform", platform),
        Entry::new("submission_division", briefing.division.name()),
        Entry::new("submission_status", common.submission_status.as_deref().unwrap_or("onprem")),
        Entry::new("trainmark_preset", briefing.preset.as_str()),
        Entry::new("trainmark_preset_kind", briefing.kind.name()),
        Entry::new("trainmark_ruleset", briefing.ruleset.name),
        Entry::new("trainmark_build", build).with("format_version", FORMAT_VERSION),
        Entry::new("trainmark_config", briefing.settings.as_str()).with("target", briefing.target),
        Entry::new("seed", briefing.seed),
    ]
}

/// The GPU's model, if there is one. The clock records the rest of the machine.
pub(super) fn gpu(backend: &Backend) -> Vec<Entry> {
    let Some(gpu) = backend.gpu() else { return Vec::new() };
    let mut entries = Vec::from_iter(gpu.name().ok().map(|name| Entry::new("trainmark_gpu", name)));
    entries.push(Entry::new("trainmark_gpu_libraries", gpu.libraries().join("; ")));
    entries
}

/// The name of the file of settings, in the rounds that ask for it.
pub(super) fn config_filename(briefing: &Briefing, name: &str) -> Option<Entry> {
    const KEY: &str = "config_filename";
    let rules = briefing.ruleset.rules(Some(briefing.division), Some(briefing.benchmark), |_| None);
    if rules.keys.contains_key(KEY) { Some(Entry::new(KEY, name)) } else { None }
}

/// The sizes and the hyperparameters.
pub(super) fn settings(workload: &Workload, remarks: &Remarks) -> Vec<Entry> {
    let mut entries = vec![
        Entry::new("global_batch_size", workload.schedule.batch_size),
        Entry::new("gradient_accumulation_steps", workload.accumulation_steps),
        Entry::new("eval_samples", workload.eval_samples),
    ];
    // Where work is counted in samples, this key gives the work at the end of the log instead.
    if workload.schedule.unit != ProgressUnit::Samples {
        entries.push(Entry::new("train_samples", workload.train_samples));
    }
    for (key, value) in &workload.hyperparameters {
        entries.push(Entry::new(key, value.clone()));
    }
    for &tensor in workload.initialised {
        entries.push(Entry::mark("weights_initialization").with("tensor", tensor));
    }
    for irregularity in &remarks.irregularities {
        entries.push(Entry::new("trainmark_irregularity", irregularity.as_str()));
    }
    for note in &remarks.notes {
        entries.push(Entry::new("trainmark_note", note.as_str()));
    }
    entries
}

/// What was measured. It reads the data files, so it must be called with the clock stopped.
pub(super) fn statistics(
    workload: &Workload,
    backend: &Backend,
    samples: u64,
    time: Duration,
) -> Vec<Entry> {
    let mut entries = Vec::new();
    if workload.schedule.unit == ProgressUnit::Samples {
        entries.push(Entry::new("train_samples", samples));
    }
    if let Some(gpu) = backend.gpu()
        && let Ok(bytes) = gpu.peak_bytes()
    {
        entries.push(Entry::new("peak_gpu_memory_bytes", bytes));
    }
    let throughput = samples as f64 / time.as_secs_f64();
    let peak_memory = memory::peak_bytes().map_or(Value::Null, Value::from);
    let data_hash = fingerprint(&workload.files).map_or(Value::Null, Value::from);
    entries.extend([
        Entry::new("throughput", throughput).with("unit", "samples/s"),
        Entry::new("peak_memory_bytes", peak_memory),
        Entry::new("trainmark_data", data_hash),
    ]);
    entries
}
