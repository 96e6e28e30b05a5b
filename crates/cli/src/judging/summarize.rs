//! `summarize`.

use std::path::{Path, PathBuf};

use clap::Args;
use trainmark_report::{html, json, spreadsheet, terminal};
use trainmark_results::{Judgement, LooseLogs, SetReport, TableKind, Whose, judge, result_table};
use trainmark_rules::Level;

use super::subject::{Subject, refuse_to_replace_input, say_choices_of_ruleset};
use crate::console::{CannotRun, Outcome, print, print_json, say};
use crate::output::{say_written, write_file, write_report};

#[derive(Args)]
pub struct Summarize {
    #[command(flatten)]
    subject: Subject,
    /// Show every set's runs, with their seeds, phases, machine and convergence
    #[arg(long, short)]
    verbose: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Write the official table of scores as CSV
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Write the official tables as a workbook
    #[arg(long, value_name = "FILE")]
    xlsx: Option<PathBuf>,
    /// Write a self-contained page with failures, leaderboards, charts and filters
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl Summarize {
    pub fn execute(self) -> Outcome {
        let mut options = self.subject.options()?;
        options.loose_logs = LooseLogs::Together;
        let (judgement, refusals) = judge(&self.subject.paths, &options);
        if self.json {
            print_json(&json::summary(&judgement))?;
        } else if self.verbose {
            print(&terminal::summary(judgement.all_sets()))?;
        } else {
            print(&terminal::summary_at_a_glance(judgement.all_sets()))?;
        }
        // The summary of a lone folder has its own note.
        if !judgement.packages.is_empty() || judgement.sets.len() > 1 {
            say_choices_of_ruleset(&judgement);
        }
        say_what_no_set_shows(&judgement);
        if judgement.all_sets().next().is_some() {
            self.write_files(&judgement)?;
        }
        CannotRun::if_any(refusals)?;
        Ok(judgement.is_scored().into())
    }

    fn write_files(&self, judgement: &Judgement) -> Result<(), CannotRun> {
        for path in [&self.csv, &self.xlsx, &self.html].into_iter().flatten() {
            refuse_to_replace_input(path, judgement)?;
        }
        let sets: Vec<_> = judgement.all_sets().collect();
        if let Some(path) = &self.html {
            write_report(path, html::page(judgement).as_bytes())?;
        }
        if let Some(path) = &self.csv {
            let tables = [TableKind::Scores, TableKind::WeakScaling]
                .map(|kind| result_table(&sets, kind, Whose::Trainmark));
            let filled: Vec<_> = tables.iter().filter(|table| !table.rows.is_empty()).collect();
            let csv = spreadsheet::csv(&filled).map_err(CannotRun::file("write", path))?;
            write_report(path, &csv)?;
        }
        if let Some(path) = &self.xlsx {
            write_workbook(path, &sets, Whose::Trainmark)?;
            say_written(path);
        }
        Ok(())
    }
}

fn say_what_no_set_shows(judgement: &Judgement) {
    for package in &judgement.packages {
        for finding in package.findings.iter().filter(|finding| finding.level == Level::Error) {
            say(format!("error: {}", terminal::one_line(finding, &package.path)));
        }
    }
    for finding in &judgement.findings {
        say(format!("error: {}", finding.message));
    }
}

pub fn write_workbook(path: &Path, sets: &[&SetReport], whose: Whose) -> Result<(), CannotRun> {
    let scores = result_table(sets, TableKind::Scores, whose);
    let detailed = result_table(sets, TableKind::Detailed, whose);
    let weak_scaling = result_table(sets, TableKind::WeakScaling, whose);
    let mut sheets =
        vec![("scores", &scores), ("detailed", &detailed), ("weak scaling", &weak_scaling)];
    sheets.retain(|(_, table)| !table.rows.is_empty());
    write_file(path, &spreadsheet::xlsx(&sheets).map_err(CannotRun::file("write", path))?)
}
