//! `rank`.

use std::path::PathBuf;

use clap::Args;
use trainmark_report::{html, json, spreadsheet, terminal};
use trainmark_results::{Filter, Judgement, LooseLogs, Options, Ranking, judge, rank};

use super::lookup::parse_benchmark;
use super::subject::{Subject, refuse_to_replace_input, say_choices_of_ruleset};
use crate::console::{CannotRun, Outcome, print, print_json, say};
use crate::output::write_report;

pub const HELP: &str = "Examples:
  trainmark rank training_results_v5.0 --benchmark bert --accelerators 8
  trainmark rank training_results_v4.1 training_results_v5.0 --system XE9680
  trainmark rank training_results_v5.0 --mine runs/bert

Text matches any part of a name, whatever its case and punctuation.
Exit status: 1 if nothing could be ranked, or one of your own sets could not.";

#[derive(Args)]
pub struct Rank {
    #[command(flatten)]
    subject: Subject,
    /// Only this benchmark, by its name in any of the rounds
    #[arg(long, value_name = "B", value_parser = parse_benchmark)]
    benchmark: Option<String>,
    /// Only systems with this accelerator, such as H200
    #[arg(long, value_name = "TEXT")]
    accelerator: Option<String>,
    /// Only systems with so many accelerators
    #[arg(long, value_name = "N")]
    accelerators: Option<u64>,
    /// Only this organisation's systems
    #[arg(long, value_name = "TEXT")]
    org: Option<String>,
    /// Only this system
    #[arg(long, value_name = "TEXT")]
    system: Option<String>,
    /// Place your own runs among the others, labelled as unverified; may be repeated
    #[arg(long, value_name = "PATH")]
    mine: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Write the rows as CSV
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Write a self-contained page with charts and filters
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl Rank {
    pub fn execute(self) -> Outcome {
        let mut options = self.subject.options()?;
        options.loose_logs = LooseLogs::Together;
        let published = judge_all_or_fail(&self.subject.paths, &options)?;
        let own = judge_all_or_fail(&self.mine, &options)?;
        say_choices_of_ruleset(&published);
        say_choices_of_ruleset(&own);

        let sets: Vec<_> = published.all_sets().collect();
        let mine: Vec<_> = own.all_sets().collect();
        let ranking = rank(&sets, &mine, &self.filter());
        if !self.mine.is_empty() && !ranking.placings().any(|placing| placing.is_mine) {
            let remedy =
                "name a folder of runs, of a benchmark that --benchmark does not leave out";
            return Err(CannotRun::new("--mine has no runs to place").remedy(remedy));
        }
        if self.json {
            print_json(&json::ranking(&ranking))?;
        } else {
            print(&terminal::ranking(&ranking))?;
        }
        if ranking.boards.is_empty() {
            say(format!("no result matches: the filters leave none of the {} sets", sets.len()));
        }
        self.write_files(&ranking, [&published, &own])?;
        Ok(ranking.is_answered().into())
    }

    fn filter(&self) -> Filter {
        let mut filter = Filter::default();
        filter.benchmark.clone_from(&self.benchmark);
        filter.organisation.clone_from(&self.org);
        filter.system.clone_from(&self.system);
        filter.accelerator.clone_from(&self.accelerator);
        filter.accelerators = self.accelerators;
        filter
    }

    fn write_files(&self, ranking: &Ranking, inputs: [&Judgement; 2]) -> Result<(), CannotRun> {
        for path in [&self.csv, &self.html].into_iter().flatten() {
            for judgement in inputs {
                refuse_to_replace_input(path, judgement)?;
            }
        }
        if ranking.boards.is_empty() {
            return Ok(());
        }
        if let Some(path) = &self.csv {
            let csv = spreadsheet::ranking_csv(ranking).map_err(CannotRun::file("write", path))?;
            write_report(path, &csv)?;
        }
        if let Some(path) = &self.html {
            write_report(path, html::ranking_page(ranking).as_bytes())?;
        }
        Ok(())
    }
}

/// A rank among only some of the sets would be wrong, so whatever cannot be read ends the command.
fn judge_all_or_fail(paths: &[PathBuf], options: &Options) -> Result<Judgement, CannotRun> {
    let mut distinct = paths.to_vec();
    distinct.sort();
    distinct.dedup();
    let (judgement, refusals) = judge(&distinct, options);
    CannotRun::if_any(refusals)?;
    CannotRun::if_any(judgement.findings.iter().map(|finding| &finding.message).collect())?;
    Ok(judgement)
}
