//! The options that `check` and `summarize` share.

use std::path::{Path, PathBuf};

use clap::Args;
use trainmark_rcp::{Point, Pruning};
use trainmark_results::{Options, read_small_text};
use trainmark_rules::Ruleset;

use crate::console::CannotRun;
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
