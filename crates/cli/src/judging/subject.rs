//! What `check`, `summarize` and `rank` share: the paths to judge, and the rules to judge them by.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use clap::Args;
use trainmark_rcp::{Point, Pruning};
use trainmark_results::{Judgement, Options, read_small_text};
use trainmark_rules::{Code, Ruleset};

use crate::console::{CannotRun, say};
use crate::rules_choice::RulesChoice;

/// Each thread holds one log's records, so this bounds memory on a machine with many cores.
const MAX_THREADS: usize = 8;

pub fn limit_threads() {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    // Should it fail, rayon's default pool serves.
    let _ = rayon::ThreadPoolBuilder::new().num_threads(cores.min(MAX_THREADS)).build_global();
}

pub fn read_custom_rcps(path: Option<&Path>) -> Result<Option<Vec<Point>>, CannotRun> {
    let Some(path) = path else { return Ok(None) };
    let (text, _) = read_small_text(path).map_err(CannotRun::file("read", path))?;
    let points = trainmark_rcp::parse_custom(&text, 1).map_err(CannotRun::file("use", path))?;
    Ok(Some(points))
}

#[derive(Args)]
pub struct RcpChoice {
    /// Test convergence against these points, in the official format
    #[arg(long, value_name = "FILE")]
    custom_rcps: Option<PathBuf>,
    /// Do not prune the reference convergence points
    #[arg(long)]
    full_rcps: bool,
}

impl RcpChoice {
    pub fn options(&self) -> Result<Options, CannotRun> {
        let mut options = Options::default();
        options.custom_rcps = read_custom_rcps(self.custom_rcps.as_deref())?;
        options.pruning = if self.full_rcps { Pruning::Full } else { Pruning::Pruned };
        Ok(options)
    }
}

#[derive(Args)]
pub struct Subject {
    /// Logs (`-` for standard input), system descriptions, or folders at any level
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    rules: RulesChoice,
    #[command(flatten)]
    rcps: RcpChoice,
}

impl Subject {
    pub fn options(&self) -> Result<Options, CannotRun> {
        let mut options = self.rcps.options()?;
        options.ruleset = self.rules.ruleset()?;
        let is_own_benchmark = options.ruleset.and_then(Ruleset::definition).is_some();
        if is_own_benchmark && options.custom_rcps.is_some() {
            let cause = "a benchmark of your own has no test of convergence";
            return Err(CannotRun::new(cause).remedy("leave out --custom-rcps"));
        }
        Ok(options)
    }
}

/// Says how the rulesets were inferred, each way once.
pub fn say_choices_of_ruleset(judgement: &Judgement) {
    let of_packages = judgement.packages.iter().flat_map(|package| &package.findings);
    let of_sets = judgement.sets.iter().flat_map(|set| &set.findings);
    let choices = of_packages.chain(of_sets).filter(|it| it.code == Code::RulesetInferred);
    for message in choices.map(|finding| &finding.message).collect::<BTreeSet<_>>() {
        say(format!("note: {message}"));
    }
}

/// An output must not replace a log or a description.
pub fn refuse_to_replace_input(output: &Path, judgement: &Judgement) -> Result<(), CannotRun> {
    let logs = judgement.all_logs().map(|log| log.path.as_path());
    let of_sets = judgement.all_sets().filter_map(|set| set.system.as_deref());
    let descriptions = judgement.all_systems().chain(of_sets).map(|system| system.path.as_path());
    refuse_to_replace(output, logs.chain(descriptions))
}

pub fn refuse_to_replace<'a>(
    output: &Path,
    mut inputs: impl Iterator<Item = &'a Path>,
) -> Result<(), CannotRun> {
    let Ok(output) = output.canonicalize() else { return Ok(()) };
    if inputs.any(|input| input.canonicalize().is_ok_and(|it| it == output)) {
        let cause = format!("{} is one of the inputs", output.display());
        return Err(CannotRun::new(cause).remedy("name another file"));
    }
    Ok(())
}
