//! `check` and `summarize`.

use std::path::{Path, PathBuf};

use clap::Args;
use trainmark_rcp::{Point, Pruning};
use trainmark_report::{html, json, spreadsheet, terminal};
use trainmark_results::{
    Judgement, LooseLogs, Options, SetReport, TableKind, Whose, judge, read_small_text,
    result_table,
};
use trainmark_rules::{Code, Ruleset};

use crate::console::{CannotRun, Outcome, print, print_json, say, write_file};
use crate::rules_choice::RulesChoice;

/// Each thread holds one log's records, so this bounds memory on a machine with many cores.
const MAX_THREADS: usize = 8;

pub fn limit_threads() {
    let threads =
        std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS));
    // Should it fail, rayon's default pool serves.
    let _ = rayon::ThreadPoolBuilder::new().num_threads(threads).build_global();
}

pub fn read_custom_rcps(path: &Path) -> Result<Vec<Point>, CannotRun> {
    let (text, _) = read_small_text(path).map_err(CannotRun::file("read", path))?;
    trainmark_rcp::parse_custom(&text, 1).map_err(CannotRun::file("use", path))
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
        options.custom_rcps = self.custom_rcps.as_deref().map(read_custom_rcps).transpose()?;
        options.pruning = if self.full_rcps { Pruning::Full } else { Pruning::Pruned };
        Ok(options)
    }
}

#[derive(Args)]
struct Subject {
    /// Logs (`-` for standard input), system descriptions, or folders at any level
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    rules: RulesChoice,
    #[command(flatten)]
    rcps: RcpChoice,
}

impl Subject {
    fn options(&self) -> Result<Options, CannotRun> {
        limit_threads();
        let mut options = self.rcps.options()?;
        options.ruleset = self.rules.ruleset()?;
        if options.custom_rcps.is_some() && options.ruleset.and_then(Ruleset::definition).is_some()
        {
            let cause = "a benchmark of your own has no test of convergence";
            return Err(CannotRun::new(cause).remedy("leave out --custom-rcps"));
        }
        Ok(options)
    }
}

#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    subject: Subject,
    /// Let a failed RCP test pass, as the official flag does
    #[arg(long)]
    rcp_bypass: bool,
    /// Skip the check of seeds, as the official flag does
    #[arg(long)]
    seed_checker_bypass: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Check {
    pub fn execute(self) -> Outcome {
        let mut options = self.subject.options()?;
        (options.bypass_rcp, options.bypass_seeds) = (self.rcp_bypass, self.seed_checker_bypass);
        let (judgement, refusals) = judge(&self.subject.paths, &options);
        if self.json {
            let mut json = json::check(&judgement);
            if !refusals.is_empty() {
                json["verdict"] = "fail".into();
            }
            print_json(&json)?;
        } else {
            print(&terminal::check(&judgement))?;
        }
        CannotRun::if_any(refusals)?;
        Ok(judgement.passes().into())
    }
}

#[derive(Args)]
pub struct Summarize {
    #[command(flatten)]
    subject: Subject,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Write the official table of scores as CSV
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Write the official tables as a workbook
    #[arg(long, value_name = "FILE")]
    xlsx: Option<PathBuf>,
    /// Write a self-contained page with scores, charts and findings
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl Summarize {
    pub fn execute(self) -> Outcome {
        let mut options = self.subject.options()?;
        options.loose_logs = LooseLogs::Together;
        let (judgement, refusals) = judge(&self.subject.paths, &options);
        let sets: Vec<_> = judgement.all_sets().collect();
        if self.json {
            print_json(&json::summary(&judgement))?;
        } else {
            print(&terminal::summary(sets.iter().copied()))?;
        }
        let of_packages = judgement
            .packages
            .iter()
            .flat_map(|package| package.findings.iter().map(|finding| (finding, &package.path)));
        for (finding, path) in of_packages
            .filter(|(finding, _)| matches!(finding.code, Code::RulesetInferred | Code::Unreadable))
        {
            say(format!("{}: {}", finding.level.name(), terminal::one_line(finding, path)));
        }
        judgement.findings.iter().for_each(|finding| say(format!("error: {}", finding.message)));
        if !sets.is_empty() {
            self.write_tables(&judgement, &sets)?;
        }
        CannotRun::if_any(refusals)?;
        Ok((!sets.is_empty()
            && judgement.findings.is_empty()
            && sets.iter().all(|set| set.score.minutes.is_some()))
        .into())
    }

    fn write_tables(&self, judgement: &Judgement, sets: &[&SetReport]) -> Result<(), CannotRun> {
        for existing in [&self.csv, &self.xlsx, &self.html]
            .into_iter()
            .flatten()
            .filter_map(|path| path.canonicalize().ok())
        {
            let mut inputs = judgement
                .all_logs()
                .map(|log| &log.path)
                .chain(judgement.all_systems().map(|system| &system.path));
            if inputs.any(|input| input.canonicalize().is_ok_and(|input| input == existing)) {
                return Err(CannotRun::new(format!("{} is one of the inputs", existing.display()))
                    .remedy("name another file"));
            }
        }
        if let Some(path) = &self.html {
            write_file(path, Ok(html::page(judgement).into_bytes()))?;
        }
        if let Some(path) = &self.csv {
            let tables = [TableKind::Scores, TableKind::WeakScaling]
                .map(|kind| result_table(sets, kind, Whose::Trainmark));
            write_file(
                path,
                spreadsheet::csv(&Vec::from_iter(
                    tables.iter().filter(|table| !table.rows.is_empty()),
                )),
            )?;
        }
        self.xlsx.iter().try_for_each(|path| write_workbook(path, sets, Whose::Trainmark))
    }
}

pub fn write_workbook(path: &Path, sets: &[&SetReport], whose: Whose) -> Result<(), CannotRun> {
    let kinds = [
        ("scores", TableKind::Scores),
        ("detailed", TableKind::Detailed),
        ("weak scaling", TableKind::WeakScaling),
    ];
    let tables = kinds.map(|(name, kind)| (name, result_table(sets, kind, whose)));
    let sheets: Vec<_> = tables
        .iter()
        .filter(|(_, table)| !table.rows.is_empty())
        .map(|(name, table)| (*name, table))
        .collect();
    write_file(path, spreadsheet::xlsx(&sheets))
}
