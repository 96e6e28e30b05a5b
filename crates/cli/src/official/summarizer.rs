//! The official summarizer.

use std::path::{Path, PathBuf};

use clap::Args;
use trainmark_report::{json, spreadsheet, terminal};
use trainmark_results::{SetReport, Table, TableKind, Whose, judge_package, result_table};

use super::checkers::{options, require_folder};
use super::transcript::write_scaling;
use super::{Round, Warnings};
use crate::console::{CannotRun, Outcome, print, say};
use crate::judging::write_workbook;
use crate::output::write_file;

#[derive(Args)]
#[command(
    infer_long_args = true,
    after_help = "Example: trainmark result_summarizer 'results/{*}' training 1.0.0 --csv scores.csv"
)]
pub struct Summarizer {
    /// An organisation, or several as ROOT/{A,B} or ROOT/{*}
    folder: PathBuf,
    #[command(flatten)]
    round: Round,
    /// Write X.csv, X.json, X_detailed.csv and X_detailed.json [default: only summary.json]
    #[arg(long, value_name = "X.csv")]
    csv: Option<PathBuf>,
    /// Write the tables as a workbook
    #[arg(long, value_name = "FILE")]
    xlsx: Option<PathBuf>,
    /// Give each system a privateid.json, unless it has one
    #[arg(long)]
    generate_private_ids: bool,
    #[command(flatten)]
    _warnings: Warnings,
}

impl Summarizer {
    pub fn execute(self) -> Outcome {
        let options = options(self.round.ruleset()?, false);
        let mut packages = Vec::new();
        for folder in organisations(&self.folder)? {
            require_folder(&folder.join("results"))?;
            packages.push(judge_package(&folder, &options));
        }
        let mut sets = Vec::new();
        let mut all_are_described = true;
        for set in packages.iter().flat_map(|package| &package.sets).filter(|set| !set.is_nested) {
            if set.system.is_some() {
                sets.push(set);
            } else {
                say(format!("error: {} has no system description", set.path.display()));
                all_are_described = false;
            }
        }
        if self.generate_private_ids {
            for set in &sets {
                write_private_id(set)?;
            }
        }
        print(&terminal::summary(sets.iter().copied()))?;
        self.write_tables(&sets)?;
        for set in &sets {
            write_scaling(set)?;
        }
        let all_are_scored = sets.iter().all(|set| set.score.official_minutes.is_some());
        Ok((!sets.is_empty() && all_are_described && all_are_scored).into())
    }

    fn write_tables(&self, sets: &[&SetReport]) -> Result<(), CannotRun> {
        let scores = result_table(sets, TableKind::Scores, Whose::Official);
        let detailed = result_table(sets, TableKind::Detailed, Whose::Official);
        let weak = result_table(sets, TableKind::WeakScaling, Whose::Official);
        if let Some(path) = &self.csv {
            let stem = path.file_stem().unwrap_or_default().to_string_lossy();
            let beside = |suffix| path.with_file_name(format!("{stem}{suffix}"));
            let main = if weak.rows.is_empty() { vec![&scores] } else { vec![&scores, &weak] };
            write_csv(path, &main)?;
            write_json(&beside(".json"), &main)?;
            write_csv(&beside("_detailed.csv"), &[&detailed])?;
            write_json(&beside("_detailed.json"), &[&detailed])?;
        } else {
            write_json(Path::new("summary.json"), &[&detailed, &weak])?;
        }
        if let Some(path) = &self.xlsx {
            write_workbook(path, sets, Whose::Official)?;
        }
        Ok(())
    }
}

fn write_csv(path: &Path, tables: &[&Table]) -> Result<(), CannotRun> {
    write_file(path, &spreadsheet::csv(tables).map_err(CannotRun::file("write", path))?)
}

fn write_json(path: &Path, tables: &[&Table]) -> Result<(), CannotRun> {
    write_file(path, format!("{:#}", json::records(tables)).as_bytes())
}

fn write_private_id(set: &SetReport) -> Result<(), CannotRun> {
    if let Some(path) = set.private_id_path()
        && !path.exists()
    {
        let json = serde_json::json!({ "private_id": set.derive_private_id() });
        write_file(&path, format!("{json:#}").as_bytes())?;
    }
    Ok(())
}

/// The folders that `ROOT/{A,B}` or `ROOT/{*}` stands for. Any other path stands for itself.
fn organisations(pattern: &Path) -> Result<Vec<PathBuf>, CannotRun> {
    let text = pattern.to_str().unwrap_or_default().trim_end_matches('/');
    let braces = text.strip_suffix('}').and_then(|text| text.rsplit_once('{'));
    match braces {
        Some((root, "*")) if !pattern.exists() => {
            organisations_in(Path::new(if root.is_empty() { "." } else { root }))
        }
        Some((root, names)) if !pattern.exists() => {
            Ok(names.split(',').map(|name| format!("{root}{name}").into()).collect())
        }
        _ => Ok(vec![pattern.to_owned()]),
    }
}

fn organisations_in(root: &Path) -> Result<Vec<PathBuf>, CannotRun> {
    let mut folders = Vec::new();
    for entry in root.read_dir().map_err(CannotRun::file("read", root))? {
        let folder = entry.map_err(CannotRun::file("read", root))?.path();
        if folder.join("systems").exists() && folder.join("results").exists() {
            folders.push(folder);
        }
    }
    folders.sort();
    Ok(folders)
}
