//! `compare`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::Args;
use trainmark_report::{json, terminal};
use trainmark_results::{LooseLogs, Options, SetReport, compare, judge};

use super::limit_threads;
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

impl Compare {
    pub fn execute(self) -> Outcome {
        limit_threads();
        let (a, b) = (self.sets_in(&self.a)?, self.sets_in(&self.b)?);
        let (mut comparisons, mut all_compared) = (Vec::new(), true);
        if !a.keys().any(|benchmark| b.contains_key(benchmark)) {
            let [a, b] = [a, b].map(|sets| Vec::from_iter(sets.into_keys()).join(", "));
            return Err(CannotRun::new(format!("A has {a}, and B has {b}"))
                .remedy("name runs of the same benchmark"));
        }
        for benchmark in a.keys().chain(b.keys().filter(|benchmark| !a.contains_key(*benchmark))) {
            match (a.get(benchmark).map(Vec::as_slice), b.get(benchmark).map(Vec::as_slice)) {
                (Some([a]), Some([b])) => match compare(a, b) {
                    Some(comparison) => comparisons.push(comparison),
                    None => {
                        let unscored = if a.score.minutes.is_none() { a } else { b };
                        say(format!("error: {} has no score to compare", unscored.path.display()));
                        all_compared = false;
                    }
                },
                (Some([first, second, ..]), Some(_)) | (Some(_), Some([first, second, ..])) => {
                    let cause = format!(
                        "{} and {} both hold {benchmark} runs",
                        first.path.display(),
                        second.path.display()
                    );
                    return Err(
                        CannotRun::new(cause).remedy("name one system's folder on each side")
                    );
                }
                (found, _) => say(format!(
                    "note: only {} has {benchmark}",
                    if found.is_some() { "A" } else { "B" }
                )),
            }
        }
        if self.json {
            print_json(&json::comparisons(&comparisons))?;
        } else {
            print(&comparisons.iter().map(terminal::comparison).collect::<String>())?;
        }
        Ok(all_compared.into())
    }

    fn sets_in(&self, path: &Path) -> Result<BTreeMap<String, Vec<SetReport>>, CannotRun> {
        let mut options = Options::default();
        options.ruleset = self.rules.ruleset()?;
        options.loose_logs = LooseLogs::Together;
        let (judgement, refusals) = judge(&[path.to_owned()], &options);
        CannotRun::if_any(refusals)?;
        let mut sets = BTreeMap::<_, Vec<_>>::new();
        judgement
            .all_sets()
            .for_each(|set| sets.entry(set.benchmark.clone()).or_default().push(set.clone()));
        Ok(sets)
    }
}
