//! `rcp show`, `rules` and `explain`: what can be looked up without any log.

use clap::Args;
use trainmark_report::{json, terminal};
use trainmark_results::rcp_reference;
use trainmark_rules::{Code, Division, Ruleset, nearest};

use super::check::RcpChoice;
use crate::console::{Answer, CannotRun, Outcome, print, print_json};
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

impl Show {
    pub fn execute(self) -> Outcome {
        let Self { benchmark, batch, ruleset, rcps, json } = self;
        let ruleset = round_with(&benchmark, ruleset)?;
        let options = rcps.options()?;
        let reference = rcp_reference(ruleset, &benchmark, &options).ok_or_else(|| {
            CannotRun::new(format!("ruleset {ruleset} has no RCPs for {benchmark}"))
        })?;
        let comparison = batch.and_then(|batch| reference.at(batch as f64));
        if json {
            let mut json =
                json::reference(reference.points(), batch.map(|batch| batch as f64), comparison);
            (json["benchmark"], json["ruleset"]) = (benchmark.into(), ruleset.name.into());
            print_json(&json)?;
        } else {
            print(&terminal::reference(
                &format!("RCPs of {benchmark}, ruleset {ruleset}"),
                &reference,
                batch,
            ))?;
        }
        Ok((batch.is_none() || comparison.is_some()).into())
    }
}

fn round_with(
    benchmark: &str,
    given: Option<&'static Ruleset>,
) -> Result<&'static Ruleset, CannotRun> {
    let preferred = Ruleset::named(OWN_ROUND)
        .into_iter()
        .chain(Ruleset::all().rev().filter(|round| round.is_mlperf()));
    let candidates: Vec<_> = given.map_or_else(|| preferred.collect(), |given| vec![given]);
    candidates.iter().copied().find(|round| round.lists(benchmark)).ok_or_else(|| {
        let place = given.map_or(String::new(), |round| format!(" in ruleset {round}"));
        let known = candidates.iter().flat_map(|round| &round.benchmarks).map(String::as_str);
        CannotRun::new(format!("there is no benchmark `{benchmark}`{place}"))
            .remedy(suggestion(benchmark, known))
    })
}

fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    nearest(word, known).map_or("`trainmark rules` lists them".to_owned(), |similar| {
        format!("did you mean `{similar}`?")
    })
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
        let ruleset = benchmark
            .map(|benchmark| round_with(benchmark, self.ruleset))
            .transpose()?
            .or(self.ruleset);
        let division = self.division.as_deref().and_then(Division::named);
        print(&ruleset.map_or_else(terminal::codes, |ruleset| {
            terminal::round(ruleset, benchmark, division)
        }))?;
        Ok(Answer::Yes)
    }
}

pub fn explain(name: &str) -> Outcome {
    let unknown = || {
        CannotRun::new(format!("there is no code `{name}`"))
            .remedy(suggestion(name, Code::ALL.iter().map(|code| code.name())))
    };
    print(&terminal::explanation(Code::named(name).ok_or_else(unknown)?))?;
    Ok(Answer::Yes)
}
