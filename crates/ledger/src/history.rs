//! What the entries of a ledger add up to.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde_json::Value;

use crate::{End, Entry, Exit, FILE_NAME, FORMAT_VERSION, Start, Verdict};

const MAX_BYTES: u64 = 64 << 20;

/// Why a ledger cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    File(#[from] io::Error),
    #[error("line {line}: {cause}")]
    Line { line: usize, cause: String },
}

/// A campaign so far.
#[derive(Default)]
pub struct History {
    pub plan: Option<Value>,
    /// The line of the file that has the plan.
    pub plan_line: usize,
    /// One for each planned run.
    pub seeds: Vec<u64>,
    pub attempts: Vec<Attempt>,
    /// How many attempts count as runs.
    finished_runs: usize,
}

/// One start of the trainer.
#[derive(Clone)]
pub struct Attempt {
    pub start: Start,
    /// `None` while it runs, or if its supervisor died.
    pub end: Option<End>,
}

impl History {
    /// Reads the ledger of a folder, if it has one.
    pub fn in_folder(folder: &Path) -> Result<Option<Self>, ReadError> {
        let path = folder.join(FILE_NAME);
        if !path.is_file() {
            return Ok(None);
        }
        let (history, _) = Self::read(&File::open(path)?)?;
        Ok(Some(history))
    }

    /// Also returns the bytes that were parsed, which leave out a last line that a crash cut short.
    pub fn read(file: &File) -> Result<(Self, Vec<u8>), ReadError> {
        let mut bytes = Vec::new();
        file.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > MAX_BYTES {
            let cause = "the ledger is larger than 64 MiB".to_owned();
            return Err(ReadError::Line { line: 1, cause });
        }
        let mut history = Self::default();
        let mut whole_bytes = 0;
        for (index, line) in bytes.split_inclusive(|&byte| byte == b'\n').enumerate() {
            let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
            if !line.ends_with(b"\n") && is_cut_short(text) {
                break;
            }
            if !text.is_empty() {
                let fault = |cause| ReadError::Line { line: index + 1, cause };
                let entry = parse(text).map_err(fault)?;
                if matches!(entry, Entry::Plan { .. }) {
                    history.plan_line = index + 1;
                }
                history.apply(entry).map_err(fault)?;
            }
            whole_bytes += line.len();
        }
        bytes.truncate(whole_bytes);
        Ok((history, bytes))
    }

    /// The attempts that count, one for each run so far.
    pub fn finished(&self) -> impl Iterator<Item = (&Start, &End)> {
        let ended = self.attempts.iter().filter_map(|it| Some((&it.start, it.end.as_ref()?)));
        ended.filter(|(_, end)| !matches!(end.verdict, Verdict::Void(_)))
    }

    /// Until a trainer has started, the plan may still be corrected.
    pub fn has_begun(&self) -> bool {
        self.attempts.iter().any(|attempt| match &attempt.end {
            Some(end) => end.exit != Exit::NotStarted,
            None => true,
        })
    }

    /// The start of the last attempt, if that has not ended.
    pub fn open_attempt(&self) -> Option<&Start> {
        let last = self.attempts.last()?;
        last.end.is_none().then_some(&last.start)
    }

    /// Adds an entry, or says that it cannot follow those before it.
    pub fn apply(&mut self, entry: Entry) -> Result<(), String> {
        if !self.allows(&entry) {
            return Err("the entry does not follow from those before it".to_owned());
        }
        match entry {
            Entry::Plan { plan, seeds, .. } => {
                self.plan = Some(plan);
                self.seeds = seeds;
            }
            Entry::Start(start) => self.attempts.push(Attempt { start, end: None }),
            Entry::End(end) => {
                if !matches!(end.verdict, Verdict::Void(_)) {
                    self.finished_runs += 1;
                }
                let attempt = end.attempt;
                self.attempts[attempt].end = Some(end);
            }
        }
        Ok(())
    }

    fn allows(&self, entry: &Entry) -> bool {
        match entry {
            Entry::Plan { plan, seeds, .. } => !self.has_begun() && plan["runs"] == seeds.len(),
            Entry::Start(start) => {
                self.open_attempt().is_none()
                    && start.attempt == self.attempts.len()
                    && start.run == self.finished_runs
                    && self.seeds.get(start.run) == Some(&start.seed)
            }
            Entry::End(end) => self.open_attempt().is_some_and(|open| open.attempt == end.attempt),
        }
    }
}

/// A reboot can also leave the last block allocated but unwritten, and so full of zeros.
fn is_cut_short(last_line: &[u8]) -> bool {
    matches!(last_line, [b'{' | 0, ..]) && serde_json::from_slice::<Value>(last_line).is_err()
}

fn parse(line: &[u8]) -> Result<Entry, String> {
    let no_entry = |error| format!("this is no ledger entry: {error}");
    let json: Value = serde_json::from_slice(line).map_err(no_entry)?;
    if json["version"].as_u64().is_some_and(|version| version != FORMAT_VERSION) {
        return Err(format!("this release reads version {FORMAT_VERSION}"));
    }
    serde_json::from_value(json).map_err(no_entry)
}
