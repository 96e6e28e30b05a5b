//! What is said of the benchmarks in `--help`, and of a run before it starts.

use trainmark_harness::Briefing;
use trainmark_report::terminal;
use trainmark_rules::{PresetKind, Ruleset};

use super::benchmarks;

/// Each benchmark, with its task in the latest round that has it.
pub fn benchmarks_help() -> String {
    let width = benchmarks().iter().map(|entry| entry.name.len()).max().unwrap_or(0);
    let mut help =
        "Benchmarks (each trains a small stand-in for its task, unless --preset reference):"
            .to_owned();
    for entry in benchmarks() {
        let round = Ruleset::all().rfind(|round| round.is_mlperf() && round.lists(entry.name));
        let task = round.and_then(|round| round.about(entry.name).task);
        let task = task.as_deref().unwrap_or("a benchmark of this program's own");
        help += &format!("\n  {:width$}  {task}", entry.name);
    }
    help
}

/// The kernels and the threads. Ledgers keep these words.
pub fn resources(Briefing { kernels, threads, ranks, .. }: &Briefing) -> String {
    let each = if *ranks > 1 { format!(" in each of {ranks} ranks") } else { String::new() };
    format!("{kernels} kernels on {threads} threads{each}")
}

pub fn briefing_lines(briefing: &Briefing, is_verbose: bool) -> Vec<String> {
    let Briefing { benchmark, preset, ruleset, parameters, total_steps, .. } = briefing;
    let about = ruleset.about(benchmark);
    let mut heading = format!("{benchmark}, {preset} preset");
    if ruleset.is_mlperf() && briefing.kind == PresetKind::Reference {
        heading += &format!(", {} division", briefing.division.name());
    }
    if let Some(task) = &about.task
        && !briefing.is_irregular
    {
        heading += &format!(": {task}");
    }
    let target = terminal::target_in_words(&about, briefing.target);
    let mut lines =
        vec![heading, format!("  each run is timed until it reaches the target: {target}")];
    if is_verbose {
        lines.push(format!(
            "  at most {total_steps} steps of {} samples; {parameters} parameters, about {:.2} GB; {}",
            briefing.batch_size,
            briefing.memory_bytes / 1e9,
            resources(briefing)
        ));
    }
    lines.extend(remark_lines(&briefing.notes, &briefing.warnings));
    lines
}

pub fn remark_lines(notes: &[String], warnings: &[String]) -> Vec<String> {
    let notes = notes.iter().map(|note| format!("note: {note}"));
    notes.chain(warnings.iter().map(|warning| format!("warning: {warning}"))).collect()
}
