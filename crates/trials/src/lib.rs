//! Runs a benchmark several times, each in a fresh process with a seed of its own.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use trainmark_results::{LooseLogs, Options, judge, judge_log};

/// Holds the logs that are not part of the score.
const ASIDE_FOLDER: &str = "unscored";
const POLL_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{} holds runs already", .0.display())]
    Occupied(PathBuf),
    #[error("cannot write to {}: {source}", path.display())]
    Folder { path: PathBuf, source: io::Error },
    #[error("cannot run a trial: {0}")]
    Process(#[from] io::Error),
    #[error("cannot draw a seed: {0}")]
    Entropy(#[from] getrandom::Error),
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trial {
    pub index: usize,
    pub seed: u64,
    /// The time to train, or why the run does not count.
    pub minutes: Result<f64, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    Complete,
    /// So many runs failed that the rest could not make a score.
    Hopeless,
    Interrupted,
}

#[derive(Clone, Debug)]
pub struct Campaign {
    folder: PathBuf,
    seeds: Vec<u64>,
    /// How many runs make a score, and how many of those may fail.
    required: usize,
    tolerated: usize,
}

impl Campaign {
    /// Seeds count up from `first_seed`, or else are drawn at random.
    pub fn plan(
        folder: &Path,
        runs: usize,
        [required, tolerated]: [usize; 2],
        first_seed: Option<u64>,
    ) -> Result<Self, Error> {
        let is_ours = |name: &str| {
            name == ASIDE_FOLDER || name.starts_with("result_") || name.starts_with("trial_")
        };
        let mut existing = fs::read_dir(folder).into_iter().flatten().flatten();
        if existing.any(|entry| is_ours(&entry.file_name().to_string_lossy())) {
            return Err(Error::Occupied(folder.to_owned()));
        }
        let (mut seeds, mut seen) = (Vec::new(), HashSet::new());
        while seeds.len() < runs {
            let seed = match first_seed {
                Some(first) => first.wrapping_add(seeds.len() as u64),
                None => getrandom::u32()?.into(),
            };
            seeds.extend(seen.insert(seed).then_some(seed));
        }
        Ok(Self { folder: folder.to_owned(), seeds, required, tolerated })
    }

    /// `command` gives the process for a seed; its standard output becomes the log.
    /// The scored runs are left as `result_<i>.txt`.
    pub fn run(
        &self,
        command: impl Fn(u64) -> Command,
        interrupt: &AtomicBool,
        mut report: impl FnMut(&Trial),
    ) -> Result<Ending, Error> {
        fs::create_dir_all(&self.folder).map_err(self.folder_error())?;
        let has_spares = self.seeds.len() > self.required;
        let (mut logs, mut failures) = (Vec::new(), 0);
        for (index, &seed) in self.seeds.iter().enumerate() {
            let log = self
                .folder
                .join(format!("{}_{index}.txt", if has_spares { "trial" } else { "result" }));
            let output = File::create_new(&log).map_err(self.folder_error())?;
            let status =
                wait(command(seed).stdin(Stdio::null()).stdout(output).spawn()?, interrupt)?;
            let judged = judge_log(&log, &Options::default())
                .map_err(|error| error.to_string())
                .and_then(|run| run.minutes);
            let minutes = match judged {
                // Whatever the log says, a process that did not end well has no result.
                Ok(_) if !status.success() => {
                    self.set_aside(&log)?;
                    File::create_new(&log).map_err(self.folder_error())?;
                    Err(format!("the process ended with {status}; its log is in {ASIDE_FOLDER}/"))
                }
                Err(failure) if status.code().is_none() => {
                    Err(format!("the process ended with {status}: {failure}"))
                }
                judged => judged,
            };
            failures += usize::from(minutes.is_err());
            report(&Trial { index, seed, minutes });
            logs.push(log);
            if interrupt.load(Ordering::Relaxed) {
                return Ok(Ending::Interrupted);
            }
            if failures > self.tolerated && !has_spares && logs.len() < self.seeds.len() {
                return Ok(Ending::Hopeless);
            }
        }
        if has_spares {
            self.keep_median_window(&logs)?;
        }
        Ok(Ending::Complete)
    }

    /// Of more runs than the rules ask for, the consecutive ones with the median score count.
    fn keep_median_window(&self, logs: &[PathBuf]) -> Result<(), Error> {
        let mut options = Options::default();
        options.loose_logs = LooseLogs::Together;
        let score = |window: &[PathBuf]| {
            let sets = judge(window, &options).0.sets;
            sets.first().and_then(|set| set.score.minutes).unwrap_or(f64::INFINITY)
        };
        let first = median_index(&logs.windows(self.required).map(score).collect::<Vec<_>>());
        for (index, log) in logs.iter().enumerate() {
            match index.checked_sub(first).filter(|&place| place < self.required) {
                Some(place) => fs::rename(log, self.folder.join(format!("result_{place}.txt")))
                    .map_err(self.folder_error())?,
                None => self.set_aside(log)?,
            }
        }
        Ok(())
    }

    fn set_aside(&self, log: &Path) -> Result<(), Error> {
        let aside = self.folder.join(ASIDE_FOLDER);
        let name =
            log.file_name().unwrap_or_default().to_string_lossy().replace("result_", "trial_");
        fs::create_dir_all(&aside).map_err(self.folder_error())?;
        // An empty stand-in must not replace the log that it stands for.
        let moved = if aside.join(&name).exists() {
            fs::remove_file(log)
        } else {
            fs::rename(log, aside.join(name))
        };
        moved.map_err(self.folder_error())
    }

    fn folder_error(&self) -> impl Fn(io::Error) -> Error {
        |source| Error::Folder { path: self.folder.clone(), source }
    }
}

/// Of two in the middle, the slower, so that the choice never flatters.
fn median_index(scores: &[f64]) -> usize {
    let mut order: Vec<_> = (0..scores.len()).collect();
    order.sort_by(|&a, &b| scores[a].total_cmp(&scores[b]));
    order[scores.len() / 2]
}

/// Passes an interrupt on, in case it was sent to this process alone.
fn wait(mut child: Child, interrupt: &AtomicBool) -> io::Result<ExitStatus> {
    while !interrupt.load(Ordering::Relaxed) {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    kill_process(Pid::from_child(&child), Signal::TERM)?;
    child.wait()
}

#[test]
fn the_median_window_counts_invalid_ones_as_slowest() {
    assert_eq!(median_index(&[3.0, f64::INFINITY, 1.0]), 0);
    assert_eq!(median_index(&[1.0, 2.0]), 1);
}
