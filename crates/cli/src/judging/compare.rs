//! `compare`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::Args;
use trainmark_report::{html, json, terminal};
use trainmark_results::{Judgement, LooseLogs, Options, SetComparison, SetReport, compare, judge};
use trainmark_speed::{MaxSlowdown, Verdict};

use super::compare_probes;
use super::subject::{refuse_to_replace, refuse_to_replace_input};
use crate::console::{CannotRun, Outcome, outcome_of, print, print_json, say};
use crate::output::write_report;
use crate::rules_choice::RulesChoice;

#[derive(Args)]
pub struct Compare {
    /// A run folder, a folder with one for each benchmark, or the saved JSON of a probe
    a: PathBuf,
    /// Likewise; ratios are A over B
    b: PathBuf,
    #[command(flatten)]
    rules: RulesChoice,
    /// Exit with 1 if A surely takes this much longer for the same work, and with 2 if that is open
    #[arg(long, value_name = "P")]
    max_slowdown: Option<MaxSlowdown>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Write a self-contained page with charts
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

type ByBenchmark<'a> = BTreeMap<String, Vec<&'a SetReport>>;

/// What a comparison of either kind has found.
#[derive(Default)]
pub(super) struct Compared {
    pub text: String,
    pub json: serde_json::Value,
    /// What has been said about benchmarks that could not be compared.
    pub notes: Vec<String>,
    /// For each benchmark, the interval of A's speed over B's, if a limit can be judged by it.
    pub intervals: Vec<Option<[f64; 2]>>,
    /// Whether B has a benchmark that A lacks.
    pub lacks_in_a: bool,
    pub lacks_score: bool,
}

impl Compared {
    pub fn note(&mut self, note: String) {
        say(format!("note: {note}"));
        self.notes.push(note);
    }

    fn verdict(&self, limit: MaxSlowdown) -> Verdict {
        let is_whole = !self.lacks_in_a && !self.lacks_score;
        let judge =
            |interval: &Option<_>| interval.map_or(Verdict::Undecided, |it| limit.judge(it));
        let at_best = if is_whole { Verdict::Pass } else { Verdict::Undecided };
        self.intervals.iter().map(judge).fold(at_best, Verdict::max)
    }

    /// Why a verdict is `Undecided`.
    fn obstacle(&self) -> &'static str {
        if self.lacks_in_a || self.lacks_score {
            "a benchmark of B has no figure to compare"
        } else if self.intervals.contains(&None) {
            "a limit needs the same task, sound scores or probes of several updates on both sides"
        } else {
            "the interval includes the limit; `trainmark ab` runs until it is sure"
        }
    }
}

impl Compare {
    pub fn execute(self) -> Outcome {
        match (compare_probes::read(&self.a)?, compare_probes::read(&self.b)?) {
            (Some(a), Some(b)) => {
                if let Some(page) = &self.html {
                    refuse_to_replace(page, [self.a.as_path(), &self.b].into_iter())?;
                }
                let mut compared = Compared::default();
                let comparisons = compare_probes::compare(&mut compared, &a, &b)?;
                self.conclude(compared, |notes| html::probe_comparison_page(&comparisons, notes))
            }
            (None, None) => self.compare_sets(),
            (of_a, _) => {
                let other = if of_a.is_some() { &self.b } else { &self.a };
                other.metadata().map_err(CannotRun::file("read", other))?;
                let cause = format!(
                    "{} is not the JSON of a probe, but the other side is",
                    other.display()
                );
                Err(CannotRun::new(cause).remedy("name two probes, or two run folders"))
            }
        }
    }

    /// Applies the limit, and prints and writes what was found.
    fn conclude(&self, mut compared: Compared, page: impl Fn(&[String]) -> String) -> Outcome {
        let mut outcome = Ok((!compared.lacks_score).into());
        if let Some(limit) = self.max_slowdown {
            let verdict = compared.verdict(limit);
            json::add_verdict(&mut compared.json, verdict, limit);
            let mut words = terminal::verdict(verdict, limit);
            if verdict == Verdict::Undecided {
                words += &format!("  {}\n", compared.obstacle());
            }
            compared.text += &words;
            compared.notes.extend(words.lines().map(str::to_owned));
            outcome = outcome_of(verdict);
        }
        if self.json {
            print_json(&compared.json)?;
        } else {
            print(&compared.text)?;
        }
        if let Some(path) = &self.html {
            write_report(path, page(&compared.notes).as_bytes())?;
        }
        outcome
    }

    fn compare_sets(&self) -> Outcome {
        let judged_a = self.judge(&self.a)?;
        let judged_b = self.judge(&self.b)?;
        let sets_of_a = by_benchmark(&judged_a, &judged_b);
        let sets_of_b = by_benchmark(&judged_b, &judged_a);
        let mut compared = Compared::default();
        let pairs = pairs(&mut compared, &sets_of_a, &sets_of_b)?;
        compared.lacks_in_a = pairs.len() < sets_of_b.len();
        let mut comparisons = Vec::new();
        for [a, b] in pairs {
            if let Some(comparison) = compare(a, b) {
                comparisons.push(comparison);
            } else {
                let (side, unscored) = if a.score.minutes.is_none() { ("A", a) } else { ("B", b) };
                say(format!("error: {} has no score to compare", unscored.path.display()));
                compared.notes.push(format!("{side} has no score for {}", unscored.benchmark));
                compared.lacks_score = true;
            }
        }
        compared.text = comparisons.iter().map(terminal::comparison).collect();
        compared.json = json::comparisons(&comparisons);
        compared.intervals = comparisons.iter().map(SetComparison::interval_for_gate).collect();
        self.conclude(compared, |notes| html::comparison_page(&comparisons, notes))
    }

    fn judge(&self, path: &Path) -> Result<Judgement, CannotRun> {
        let mut options = Options::default();
        options.ruleset = self.rules.ruleset()?;
        options.loose_logs = LooseLogs::Together;
        let (judgement, refusals) = judge(&[path.to_owned()], &options);
        CannotRun::if_any(refusals)?;
        if let Some(page) = &self.html {
            refuse_to_replace_input(page, &judgement)?;
        }
        Ok(judgement)
    }
}

/// A benchmark that the other side lacks goes by its latest name, under which a later round has it.
fn by_benchmark<'a>(judgement: &'a Judgement, other: &Judgement) -> ByBenchmark<'a> {
    let mut sets = ByBenchmark::new();
    for set in judgement.all_sets().filter(|set| !set.is_nested) {
        let is_shared = other.all_sets().any(|in_other| in_other.benchmark == set.benchmark);
        let name =
            if is_shared { set.benchmark.clone() } else { set.about().latest_name().to_owned() };
        sets.entry(name).or_default().push(set);
    }
    sets
}

/// The two sets of each benchmark that both sides have.
fn pairs<'a>(
    compared: &mut Compared,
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
        let names = |sets: &ByBenchmark| sets.keys().cloned().collect::<Vec<_>>().join(", ");
        let cause = format!("A has {}, and B has {}", names(a), names(b));
        return Err(CannotRun::new(cause).remedy("name runs of the same benchmark"));
    }
    for (side, own, other) in [("A", a, b), ("B", b, a)] {
        for benchmark in own.keys().filter(|benchmark| !other.contains_key(*benchmark)) {
            compared.note(format!("only {side} has {benchmark}"));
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
