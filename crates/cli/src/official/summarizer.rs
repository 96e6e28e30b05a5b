//! The official summarizer.

use std::path::{Path, PathBuf};

use clap::Args;
use trainmark_report::{json, spreadsheet, terminal};
use trainmark_results::{SetReport, Table, TableKind, Whose, judge_package, result_table};

use super::checkers::{options, require_folder};
use super::transcript::write_scaling;
use super::{Round, Warnings};
use crate::console::{CannotRun, Outcome, print, say, write_file};
use crate::judging::write_workbook;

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
        let (sets, undescribed): (Vec<_>, Vec<_>) =
            packages.iter().flat_map(|package| &package.sets).partition(|set| set.system.is_some());
        undescribed.iter().for_each(|set| {
            say(format!("error: {} has no system description", set.path.display()))
        });
        for set in sets.iter().filter(|set| self.generate_private_ids && set.private_id().is_none())
        {
            if let Some(path) = set.private_id_path().filter(|path| !path.exists()) {
                write_file(
                    &path,
                    Ok(format!("{:#}", serde_json::json!({"private_id": set.derive_private_id()}))
                        .into_bytes()),
                )?;
            }
        }
        print(&terminal::summary(sets.iter().copied()))?;
        self.write_tables(&sets)?;
        sets.iter().try_for_each(|set| write_scaling(set))?;
        Ok((!sets.is_empty()
            && undescribed.is_empty()
            && sets.iter().all(|set| set.score.official_minutes.is_some()))
        .into())
    }

    fn write_tables(&self, sets: &[&SetReport]) -> Result<(), CannotRun> {
        let [scores, detailed, weak] =
            [TableKind::Scores, TableKind::Detailed, TableKind::WeakScaling]
                .map(|kind| result_table(sets, kind, Whose::Official));
        let write_json = |path: &Path, tables: &[&Table]| {
            write_file(path, Ok(format!("{:#}", json::records(tables)).into_bytes()))
        };
        match &self.csv {
            None => write_json(Path::new("summary.json"), &[&detailed, &weak])?,
            Some(path) => {
                let beside = |suffix| {
                    path.with_file_name(format!(
                        "{}{suffix}",
                        path.file_stem().unwrap_or_default().to_string_lossy()
                    ))
                };
                let main = if weak.rows.is_empty() { vec![&scores] } else { vec![&scores, &weak] };
                write_file(path, spreadsheet::csv(&main))?;
                write_json(&beside(".json"), &main)?;
                write_file(&beside("_detailed.csv"), spreadsheet::csv(&[&detailed]))?;
                write_json(&beside("_detailed.json"), &[&detailed])?;
            }
        }
        self.xlsx.iter().try_for_each(|path| write_workbook(path, sets, Whose::Official))
    }
}

fn organisations(pattern: &Path) -> Result<Vec<PathBuf>, CannotRun> {
    let braces = pattern
        .to_str()
        .and_then(|text| text.trim_end_matches('/').strip_suffix('}')?.rsplit_once('{'));
    match braces.filter(|_| !pattern.exists()) {
        None => Ok(vec![pattern.to_owned()]),
        Some((root, "*")) => {
            let root = Path::new(if root.is_empty() { "." } else { root });
            let entries = root
                .read_dir()
                .map_err(CannotRun::file("read", root))?
                .flatten()
                .map(|entry| entry.path());
            let mut found: Vec<_> = entries
                .filter(|path| path.join("systems").exists() && path.join("results").exists())
                .collect();
            found.sort();
            Ok(found)
        }
        Some((root, names)) => {
            Ok(names.split(',').map(|name| format!("{root}{name}").into()).collect())
        }
    }
}
