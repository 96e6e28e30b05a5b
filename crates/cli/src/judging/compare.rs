//! `compare`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::Args;
use trainmark_report::{json, terminal};
use trainmark_results::{Judgement, LooseLogs, Options, SetReport, compare, judge};

use crate::console::{CannotRun, Outcome, print, print_json, say};
use crate::rules_choice::RulesChoice;

#[derive(Args)]
pub struct Compare {
    /// A run folder, or a folder with one for each benchmark
    a: PathBuf,
    /// Likewise; ratios are A over B
    b: PathBuf,
    #[command(flatten)]
    rules: RulesChoice,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

type ByBenchmark<'a> = BTreeMap<&'a str, Vec<&'a SetReport>>;

impl Compare {
    pub fn execute(self) -> Outcome {
        let judged_a = self.judge(&self.a)?;
        let judged_b = self.judge(&self.b)?;
        let mut comparisons = Vec::new();
        let mut all_are_scored = true;
        for [a, b] in pairs(&by_benchmark(&judged_a), &by_benchmark(&judged_b))? {
            if let Some(comparison) = compare(a, b) {
                comparisons.push(comparison);
            } else {
                let unscored = if a.score.minutes.is_none() { a } else { b };
                say(format!("error: {} has no score to compare", unscored.path.display()));
                all_are_scored = false;
            }
        }
        if self.json {
            print_json(&json::comparisons(&comparisons))?;
        } else {
            print(&comparisons.iter().map(terminal::comparison).collect::<String>())?;
        }
        Ok(all_are_scored.into())
    }

    fn judge(&self, path: &Path) -> Result<Judgement, CannotRun> {
        let mut options = Options::default();
        options.ruleset = self.rules.ruleset()?;
        options.loose_logs = LooseLogs::Together;
        let (judgement, refusals) = judge(&[path.to_owned()], &options);
        CannotRun::if_any(refusals)?;
        Ok(judgement)
    }
}

fn by_benchmark(judgement: &Judgement) -> ByBenchmark<'_> {
    let mut sets = ByBenchmark::new();
    for set in judgement.all_sets().filter(|set| !set.is_nested) {
        sets.entry(&set.benchmark).or_default().push(set);
    }
    sets
}

/// The two sets of each benchmark that both sides have.
fn pairs<'a>(
    a: &ByBenchmark<'a>,
    b: &ByBenchmark<'a>,
) -> Result<Vec<[&'a SetReport; 2]>, CannotRun> {
    let mut pairs = Vec::new();
    for (benchmark, in_a) in a {
        if let Some(in_b) = b.get(benchmark) {
            pairs.push([only_set(in_a)?, only_set(in_b)?]);
        }
    }
    if pairs.is_empty() {
        let names = |sets: &ByBenchmark| sets.keys().copied().collect::<Vec<_>>().join(", ");
        let cause = format!("A has {}, and B has {}", names(a), names(b));
        return Err(CannotRun::new(cause).remedy("name runs of the same benchmark"));
    }
    for (side, own, other) in [("A", a, b), ("B", b, a)] {
        for benchmark in own.keys().filter(|benchmark| !other.contains_key(*benchmark)) {
            say(format!("note: only {side} has {benchmark}"));
        }
    }
    Ok(pairs)
}

fn only_set<'a>(sets: &[&'a SetReport]) -> Result<&'a SetReport, CannotRun> {
    let [first, second, ..] = sets else { return Ok(sets[0]) };
    let cause = format!(
        "{} and {} both hold {} runs",
        first.path.display(),
        second.path.display(),
        first.benchmark
    );
    Err(CannotRun::new(cause).remedy("name one system's folder on each side"))
}
