//! The record of a campaign: one JSON object on each line, only ever appended to.

use std::fs::{File, TryLockError};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use trainmark_results::ATTEMPTS_FOLDER;

use crate::Error;
use crate::exit::Exit;

pub const LEDGER_FILE: &str = "ledger.jsonl";
const FORMAT_VERSION: u64 = 1;
const MAX_BYTES: u64 = 64 << 20;

/// What is fixed before the first run.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Plan {
    pub benchmark: String,
    pub runs: usize,
    /// Seeds count up from it, or else are drawn at random.
    pub first_seed: Option<u64>,
    pub command: Vec<String>,
    /// Where another trainer's command is run, since its paths may be relative.
    pub directory: Option<String>,
    /// The resolved configuration, if the trainer is trainmark.
    pub settings: Option<String>,
    /// A shell command to run before each trial.
    pub before: Option<String>,
    /// Inferred from each log where it is `None`.
    pub ruleset: Option<String>,
    /// The text of the definition, if the benchmark is the user's own. It replaces the ruleset.
    #[serde(default)]
    pub definition: Option<String>,
    pub time_limit_seconds: Option<f64>,
    pub silence_limit_seconds: Option<f64>,
}

impl Plan {
    pub(crate) fn difference_from(&self, first: &Self) -> Option<String> {
        let [now, first] = [self, first].map(|plan| serde_json::json!(plan));
        let (key, value) = now.as_object()?.iter().find(|&(key, value)| first[key] != *value)?;
        let lines = value.as_str().zip(first[key].as_str());
        let line = lines.and_then(|(a, b)| a.lines().zip(b.lines()).find(|(a, b)| a != b));
        Some(match line {
            Some((now, first)) => format!("`{key}` had `{first}`, and now has `{now}`"),
            None => format!("`{key}` was {}, and now is {value}", first[key]),
        })
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Start {
    pub attempt: usize,
    pub run: usize,
    pub seed: u64,
    pub unix_seconds: u64,
    /// In the environment of all the attempt's processes.
    pub mark: String,
}

impl Start {
    pub fn log_in(&self, folder: &Path) -> PathBuf {
        folder.join(ATTEMPTS_FOLDER).join(format!("attempt_{}_run_{}.log", self.attempt, self.run))
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verdict {
    Minutes(f64),
    Failed(String),
    /// Through no fault of the trainer, so the run is made again with the same seed.
    Void(String),
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct End {
    pub attempt: usize,
    pub exit: Exit,
    pub verdict: Verdict,
    pub log_sha256: String,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(tag = "entry", rename_all = "snake_case")]
pub(crate) enum Entry {
    Plan { version: u64, plan: Plan, seeds: Vec<u64> },
    Start(Start),
    End(End),
}

#[derive(Default)]
pub(crate) struct History {
    pub plan: Option<Plan>,
    pub seeds: Vec<u64>,
    pub attempts: Vec<(Start, Option<End>)>,
}

impl History {
    /// The attempts that count, one for each run so far.
    pub fn finished(&self) -> impl Iterator<Item = (&Start, &End)> {
        let ended = self.attempts.iter().filter_map(|(start, end)| Some((start, end.as_ref()?)));
        ended.filter(|(_, end)| !matches!(end.verdict, Verdict::Void(_)))
    }

    /// Until a trainer has started, the plan may still be corrected.
    pub fn has_begun(&self) -> bool {
        self.attempts
            .iter()
            .any(|(_, end)| end.as_ref().is_none_or(|end| end.exit != Exit::NotStarted))
    }

    /// `None` if the entry cannot follow those before it.
    fn apply(&mut self, entry: Entry) -> Option<()> {
        let open = self.attempts.last().filter(|(_, end)| end.is_none());
        match (entry, open.map(|(start, _)| start.attempt)) {
            (Entry::Plan { plan, seeds, .. }, _)
                if !self.has_begun() && seeds.len() == plan.runs =>
            {
                (self.plan, self.seeds) = (Some(plan), seeds);
            }
            (Entry::Start(start), None)
                if (start.attempt, start.run) == (self.attempts.len(), self.finished().count())
                    && self.seeds.get(start.run) == Some(&start.seed) =>
            {
                self.attempts.push((start, None));
            }
            (Entry::End(end), Some(attempt)) if end.attempt == attempt => {
                self.attempts.last_mut()?.1 = Some(end);
            }
            _ => return None,
        }
        Some(())
    }

    /// Also returns the bytes that it stands on. What follows them is a write that a crash cut short.
    fn read(path: &Path, file: &File) -> Result<(Self, Vec<u8>), Error> {
        let mut bytes = Vec::new();
        let fault = |line, cause: &str| Error::Ledger {
            path: path.to_owned(),
            line,
            cause: cause.to_owned(),
        };
        if file.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(Error::file(path))? as u64
            > MAX_BYTES
        {
            return Err(fault(1, "the ledger is larger than 64 MiB"));
        }
        let (mut history, mut whole) = (Self::default(), 0);
        for (line, number) in bytes.split_inclusive(|&byte| byte == b'\n').zip(1..) {
            let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
            match serde_json::from_slice::<serde_json::Value>(text) {
                _ if text.is_empty() => {}
                Err(_) if !line.ends_with(b"\n") && text.starts_with(b"{") => break,
                // A reboot can leave the last block allocated but unwritten.
                Err(_) if !line.ends_with(b"\n") && text.starts_with(b"\0") => break,
                Ok(json)
                    if json["version"].as_u64().is_some_and(|found| found != FORMAT_VERSION) =>
                {
                    return Err(fault(
                        number,
                        &format!("this release reads version {FORMAT_VERSION}"),
                    ));
                }
                json => {
                    let entry = json.and_then(serde_json::from_value);
                    let entry = entry.map_err(|error| {
                        fault(number, &format!("this is no ledger entry: {error}"))
                    })?;
                    history.apply(entry).ok_or_else(|| {
                        fault(number, "the entry does not follow from those before it")
                    })?;
                }
            }
            whole += line.len();
        }
        bytes.truncate(whole);
        Ok((history, bytes))
    }
}

pub(crate) fn history_in(folder: &Path) -> Result<Option<History>, Error> {
    let path = folder.join(LEDGER_FILE);
    if !path.is_file() {
        return Ok(None);
    }
    Ok(Some(History::read(&path, &File::open(&path).map_err(Error::file(&path))?)?.0))
}

/// Holds the folder's lock, which the system releases however this process ends.
pub(crate) struct Ledger {
    file: File,
    path: PathBuf,
    pub history: History,
}

impl Ledger {
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(LEDGER_FILE);
        let mut file = (File::options().read(true).append(true).create(true).open(&path))
            .map_err(Error::file(&path))?;
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::Busy(folder.to_owned()),
            TryLockError::Error(error) => Error::file(&path)(error),
        })?;
        let (history, bytes) = History::read(&path, &file)?;
        let ending: &[u8] =
            if bytes.last().is_some_and(|&last| last != b'\n') { b"\n" } else { b"" };
        (file.set_len(bytes.len() as u64).and_then(|()| file.write_all(ending)))
            .and_then(|()| File::open(folder)?.sync_all())
            .map_err(Error::file(&path))?;
        Ok(Self { file, path, history })
    }

    pub fn begin(&mut self, plan: Plan, seeds: Vec<u64>) -> Result<(), Error> {
        self.append(Entry::Plan { version: FORMAT_VERSION, plan, seeds })
    }

    /// Returns once the entry is on the disk.
    pub fn append(&mut self, entry: Entry) -> Result<(), Error> {
        let line = format!("{}\n", serde_json::json!(entry));
        self.history.apply(entry).expect("the supervisor keeps the order");
        (self.file.write_all(line.as_bytes()).and_then(|()| self.file.sync_data()))
            .map_err(Error::file(&self.path))
    }
}
