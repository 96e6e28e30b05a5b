//! One benchmark's runs on one system, with the files that lie beside them.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rayon::prelude::*;
use trainmark_compliance::Finding;
use trainmark_mllog::Value;
use trainmark_rules::{Division, Facts, Ruleset};

use super::discover::run_files;
use super::files::{name_of, read_small_text, unreadable};
use super::{Campaign, LoadedRun, Origin, Place, PowerLogs};

/// The facts of a benchmark that the rules do not know.
static UNKNOWN: LazyLock<Facts> = LazyLock::new(Facts::default);

/// Everything that the verdicts on a set depend on.
pub(crate) struct RunSet {
    pub folder: PathBuf,
    pub folder_name: String,
    pub place: Place,
    pub ruleset: &'static Ruleset,
    pub runs: Vec<LoadedRun>,
    /// Present if there is a `power` folder.
    pub power: Option<PowerLogs>,
    pub scaling: ScalingFile,
    pub checker_params: Vec<CheckerParams>,
    /// Present if `trials` made the folder.
    pub campaign: Option<Campaign>,
    /// Why the folder could not be listed.
    pub unreadable: Option<Finding>,
}

/// What `scaling.json` says.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ScalingFile {
    Absent,
    Factor(f64),
    Unusable,
}

/// A `package_checker_params` file.
pub(crate) struct CheckerParams {
    pub path: PathBuf,
    pub text: String,
    pub is_plain_utf8: bool,
}

impl RunSet {
    /// Reads the logs of a folder, in parallel.
    pub fn read(folder: &Path, ruleset: &'static Ruleset, place: Place) -> Self {
        let listing = run_files(folder);
        let fault = listing.as_ref().err().map(|error| unreadable(folder, error));
        let files = listing.unwrap_or_default().into_par_iter();
        let runs = files.map(|path| LoadedRun::in_folder(path, ruleset)).collect();
        Self { unreadable: fault, ..Self::of_runs(folder, ruleset, place, runs) }
    }

    /// Adds what lies in the folder beside logs that have been read already.
    pub fn of_runs(
        folder: &Path,
        ruleset: &'static Ruleset,
        place: Place,
        runs: Vec<LoadedRun>,
    ) -> Self {
        let is_loose = place.origin == Origin::Loose;
        let mut set = Self {
            folder: folder.to_owned(),
            folder_name: name_of(&std::path::absolute(folder).unwrap_or_default()),
            ruleset,
            runs,
            power: None,
            scaling: if is_loose { ScalingFile::Absent } else { ScalingFile::read(folder) },
            checker_params: CheckerParams::read_all(folder, &place),
            campaign: None,
            unreadable: None,
            place,
        };
        set.power = PowerLogs::read(&set);
        set.campaign = Campaign::read(&set);
        set
    }

    /// The text that the first log with this key has there.
    pub fn logged(&self, key: &str) -> Option<&str> {
        self.runs.iter().find_map(|run| run.report.run.setting(key)?.as_str())
    }

    pub fn benchmark(&self) -> &str {
        if let Some(definition) = self.ruleset.definition() {
            &definition.name
        } else if self.place.is_in_package() {
            &self.folder_name
        } else {
            self.logged("submission_benchmark").unwrap_or(&self.folder_name)
        }
    }

    pub fn facts(&self) -> &'static Facts {
        let of_logs = || Facts::of(self.logged("submission_benchmark")?);
        self.ruleset.facts(self.benchmark()).or_else(of_logs).unwrap_or(&UNKNOWN)
    }

    /// The logs' division. Divisions are MLPerf's, whatever the log of a user's benchmark claims.
    pub fn division(&self) -> Option<Division> {
        if self.ruleset.definition().is_some() {
            return None;
        }
        Division::named(self.logged("submission_division")?)
    }

    /// The runs that the official tools would read.
    pub fn official_runs(&self) -> Vec<&LoadedRun> {
        let takes_any_name =
            self.place.origin == Origin::Loose || self.ruleset.definition().is_some();
        self.runs.iter().filter(|run| takes_any_name || run.has_result_name()).collect()
    }

    /// Whether no log has a name that the official tools look for. The count of runs then says so,
    /// and nothing else that those tools would make of the logs matters.
    pub fn is_hidden_from_official_tools(&self) -> bool {
        self.official_runs().is_empty()
    }

    pub fn scaling_path(&self) -> PathBuf {
        self.folder.join(ScalingFile::NAME)
    }
}

impl ScalingFile {
    const NAME: &str = "scaling.json";

    fn read(folder: &Path) -> Self {
        let path = folder.join(Self::NAME);
        if !path.is_file() {
            return Self::Absent;
        }
        let json = read_small_text(&path).ok().and_then(|(text, _)| Value::parse(&text).ok());
        match json.and_then(|json| json.get("scaling_factor")?.as_f64()) {
            Some(factor) if factor.is_finite() && factor > 0.0 => Self::Factor(factor),
            _ => Self::Unusable,
        }
    }

    /// What a score is multiplied by. There is no score if it is `None`.
    pub fn factor(self) -> Option<f64> {
        match self {
            Self::Absent => Some(1.0),
            Self::Factor(factor) => Some(factor),
            Self::Unusable => None,
        }
    }
}

impl CheckerParams {
    /// In a package, the system's file and then the run folder's.
    fn read_all(folder: &Path, place: &Place) -> Vec<Self> {
        let Origin::Package { system_folder } = &place.origin else { return Vec::new() };
        let read = |folder: &Path| {
            let path = folder.join("package_checker_params");
            let (text, is_plain_utf8) = read_small_text(&path).ok()?;
            Some(Self { path, text, is_plain_utf8 })
        };
        [system_folder, folder].into_iter().filter_map(read).collect()
    }
}
