//! `rcp show`, `rules` and `explain`: what can be looked up without any log.

use clap::Args;
use serde::Serialize;
use trainmark_report::{json, terminal};
use trainmark_results::rcp_reference;
use trainmark_rules::{Code, Division, Ruleset, nearest};

use super::subject::RcpChoice;
use crate::console::{Answer, CannotRun, Outcome, print, print_json, print_plain};
use crate::rules_choice::parse_ruleset;

/// The round whose benchmarks trainmark trains.
const OWN_ROUND: &str = "1.0.0";

#[derive(Args)]
pub struct Show {
    benchmark: String,
    /// The global batch size
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    batch: Option<u64>,
    /// The round [default: 1.0 if it has the benchmark, else the latest that does]
    #[arg(long, value_parser = parse_ruleset)]
    ruleset: Option<&'static Ruleset>,
    #[command(flatten)]
    rcps: RcpChoice,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// The output of `rcp show --json`.
#[derive(Serialize)]
struct Shown<'a> {
    #[serde(flatten)]
    reference: serde_json::Value,
    benchmark: &'a str,
    ruleset: &'a str,
}

impl Show {
    pub fn execute(self) -> Outcome {
        let benchmark = self.benchmark.as_str();
        let ruleset = round_with(benchmark, self.ruleset)?;
        let Some(reference) = rcp_reference(ruleset, benchmark, &self.rcps.options()?) else {
            return Err(CannotRun::new(format!("ruleset {ruleset} has no RCPs for {benchmark}")));
        };
        let batch_size = self.batch.map(|batch| batch as f64);
        let comparison = batch_size.and_then(|size| reference.at(size));
        if self.json {
            let reference = json::reference(reference.points(), batch_size, comparison);
            print_json(&serde_json::json!(Shown { reference, benchmark, ruleset: ruleset.name }))?;
        } else {
            let mut title = format!("RCPs of {benchmark}, ruleset {ruleset}");
            title.extend(ruleset.about(benchmark).work_unit.map(|unit| format!(", in {unit}")));
            if ruleset.facts(benchmark).is_some_and(|facts| facts.work_at_start == 1.0) {
                title += " plus one, as its logs count them";
            }
            print(&terminal::reference(&title, &reference, self.batch))?;
        }
        Ok((batch_size.is_none() || comparison.is_some()).into())
    }
}

/// The given round if it has the benchmark. Without one it is trainmark's own, or else the latest.
fn round_with(
    benchmark: &str,
    given: Option<&'static Ruleset>,
) -> Result<&'static Ruleset, CannotRun> {
    let mut candidates = Vec::from_iter(given);
    if given.is_none() {
        candidates.extend(Ruleset::named(OWN_ROUND));
        candidates.extend(Ruleset::all().rev().filter(|round| round.is_mlperf()));
    }
    if let Some(round) = candidates.iter().find(|round| round.lists(benchmark)) {
        return Ok(round);
    }
    let mut cause = format!("there is no benchmark `{benchmark}`");
    if let Some(round) = given {
        cause += &format!(" in ruleset {round}");
    }
    let known = candidates.iter().flat_map(|round| &round.benchmarks).map(String::as_str);
    Err(CannotRun::new(cause).remedy(suggestion(benchmark, known)))
}

fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    match nearest(word, known) {
        Some(similar) => format!("did you mean `{similar}`?"),
        None => "`trainmark rules` lists them".to_owned(),
    }
}

#[derive(Args)]
pub struct Rules {
    /// Only this benchmark's rules
    benchmark: Option<String>,
    /// The round
    #[arg(long, value_parser = parse_ruleset)]
    ruleset: Option<&'static Ruleset>,
    /// Only this division's rules
    #[arg(long, value_parser = ["closed", "open"])]
    division: Option<String>,
}

impl Rules {
    pub fn execute(self) -> Outcome {
        let benchmark = self.benchmark.as_deref();
        let ruleset = match benchmark {
            Some(benchmark) => Some(round_with(benchmark, self.ruleset)?),
            None => self.ruleset,
        };
        let division = self.division.as_deref().and_then(Division::named);
        match ruleset {
            Some(ruleset) => print(&terminal::round(ruleset, benchmark, division))?,
            None => print(&terminal::codes())?,
        }
        Ok(Answer::Yes)
    }
}

/// A name may be both a term and a code, as `scaling` is.
pub fn explain(name: &str) -> Outcome {
    if name.is_empty() {
        print(&terminal::glossary())?;
        return Ok(Answer::Yes);
    }
    let of_code = Code::named(name).map(terminal::explanation);
    let meanings: Vec<_> = [terminal::term(name), of_code].into_iter().flatten().collect();
    if meanings.is_empty() {
        let codes = Code::ALL.iter().map(|code| code.name());
        let remedy = match nearest(name, codes.chain(terminal::term_names())) {
            Some(similar) => format!("did you mean `{similar}`?"),
            None => {
                "`trainmark explain` lists the terms, and `trainmark rules` the rest".to_owned()
            }
        };
        let cause = format!("there is no code, term or benchmark `{name}`");
        return Err(CannotRun::new(cause).remedy(remedy));
    }
    // The example of a code is for a shell.
    print_plain(&meanings.join("\n"))?;
    Ok(Answer::Yes)
}

pub fn parse_code(name: &str) -> Result<Code, String> {
    Code::named(name).ok_or_else(|| {
        format!("there is no such code; {}", suggestion(name, Code::ALL.iter().map(|it| it.name())))
    })
}

/// Any name that a benchmark has in some round.
pub fn parse_benchmark(name: &str) -> Result<String, String> {
    let known = || Ruleset::all().flat_map(|round| &round.benchmarks).map(String::as_str);
    if known().any(|benchmark| benchmark == name) {
        return Ok(name.to_owned());
    }
    Err(format!("no round has this benchmark; {}", suggestion(name, known())))
}
