//! The regression gate: runs two commands in pairs until it is sure whether A is too slow.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use trainmark_ledger::Exit;
use trainmark_speed::{GateReport, MaxSlowdown, Pair, PairedTest, Throughput, Verdict};

use crate::plan::draw_seed;
use crate::process::Supervision;
use crate::{DRAWN_SEED_VARIABLE, exit};

/// An error quotes the end of what a failed command wrote to standard error.
const QUOTED_BYTES: u64 = 2048;
const QUOTED_LINES: usize = 8;

/// Two commands to run in a shell, each of which prints a log or the JSON of a probe.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Gate {
    /// The command that is judged.
    pub a: String,
    /// The baseline.
    pub b: String,
    /// By how much A may be slower.
    pub max_slowdown: MaxSlowdown,
    /// When the gate gives up. A command that is still running then is stopped.
    pub time_limit_seconds: f64,
    /// The metadata in which the logs count their work, if that is none of the usual ones.
    pub work_key: Option<&'static str>,
    /// A new or empty folder. Its `a` and `b` get each run's output as `result_N.txt`.
    pub out: Option<PathBuf>,
}

/// Why a gate has no answer at all.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum GateError {
    /// A command failed, or printed nothing that gives a throughput.
    #[error("command {side} failed with SEED={seed}: {cause}")]
    Command {
        /// `A` or `B`.
        side: char,
        /// The seed that it was given.
        seed: u64,
        /// What went wrong.
        cause: String,
        /// The last lines of its standard error.
        last_words: Vec<String>,
    },
    /// Two runs name other benchmarks, or count their work in other units.
    #[error("the runs cannot be compared: one gives {0}, and another {1}")]
    Unlike(String, String),
    /// The folder for the outputs has files in it.
    #[error("{} is not empty", .0.display())]
    Occupied(PathBuf),
    /// A file cannot be written or read.
    #[error("cannot use {}: {source}", path.display())]
    File {
        /// The file or folder.
        path: PathBuf,
        /// The system's error.
        source: io::Error,
    },
    /// The system has no random numbers to give.
    #[error("cannot draw a seed: {0}")]
    Entropy(#[from] getrandom::Error),
}

fn file_error(path: &Path) -> impl Fn(io::Error) -> GateError {
    move |source| GateError::File { path: path.to_owned(), source }
}

#[derive(Clone, Copy)]
enum Side {
    A,
    B,
}

impl Side {
    fn letter(self) -> char {
        match self {
            Self::A => 'A',
            Self::B => 'B',
        }
    }

    fn folder_in(self, out: &Path) -> PathBuf {
        out.join(self.letter().to_lowercase().to_string())
    }
}

impl Gate {
    /// A gate that keeps no outputs.
    pub fn new(a: String, b: String, max_slowdown: MaxSlowdown, time_limit_seconds: f64) -> Self {
        Self { a, b, max_slowdown, time_limit_seconds, work_key: None, out: None }
    }

    /// Runs pairs until there is a verdict, the time is up or `interrupt` is set.
    ///
    /// `observer` is told of each pair.
    pub fn run(
        &self,
        interrupt: &AtomicBool,
        mut observer: impl FnMut(usize, Pair),
    ) -> Result<GateReport, GateError> {
        let scratch = tempfile::tempdir().map_err(file_error(&std::env::temp_dir()))?;
        let folder = self.out.as_deref().unwrap_or(scratch.path());
        make_folders(folder)?;
        let mut runner =
            Runner { gate: self, folder, interrupt, began: Instant::now(), first: None };

        let mut test = PairedTest::new(self.max_slowdown);
        let mut pairs = Vec::new();
        let mut pair_seconds = 0.0;
        while test.verdict() == Verdict::Undecided && runner.seconds_left() > pair_seconds {
            let Some(pair) = runner.run_pair(pairs.len())? else { break };
            test.add(pair.a, pair.b);
            observer(pairs.len(), pair);
            pairs.push(pair);
            pair_seconds = runner.seconds() / pairs.len() as f64;
        }
        let unit = runner.first.as_ref().map(|first| first.unit);
        Ok(GateReport::new(&test, pairs, unit, runner.seconds(), pair_seconds))
    }
}

fn make_folders(out: &Path) -> Result<(), GateError> {
    fs::create_dir_all(out).map_err(file_error(out))?;
    if out.read_dir().map_err(file_error(out))?.next().is_some() {
        return Err(GateError::Occupied(out.to_owned()));
    }
    for side in [Side::A, Side::B] {
        fs::create_dir(side.folder_in(out)).map_err(file_error(out))?;
    }
    Ok(())
}

struct Runner<'a> {
    gate: &'a Gate,
    folder: &'a Path,
    interrupt: &'a AtomicBool,
    began: Instant,
    /// That of the first run. All others must be of its kind.
    first: Option<Throughput>,
}

impl Runner<'_> {
    fn seconds(&self) -> f64 {
        self.began.elapsed().as_secs_f64()
    }

    fn seconds_left(&self) -> f64 {
        self.gate.time_limit_seconds - self.seconds()
    }

    fn output_path(&self, side: Side, index: usize) -> PathBuf {
        side.folder_in(self.folder).join(format!("result_{index}.txt"))
    }

    /// The commands take turns to go first, so that a drift favours neither.
    ///
    /// It is `None` if the pair was cut short. Its outputs are then removed.
    fn run_pair(&mut self, index: usize) -> Result<Option<Pair>, GateError> {
        let seed = draw_seed()?;
        let order = if index.is_multiple_of(2) { [Side::A, Side::B] } else { [Side::B, Side::A] };
        let mut pair = Pair { seed, a: 0.0, b: 0.0 };
        for (place, side) in order.into_iter().enumerate() {
            let Some(throughput) = self.run_one(side, index, seed)? else {
                for &begun in &order[..=place] {
                    let path = self.output_path(begun, index);
                    fs::remove_file(&path).map_err(file_error(&path))?;
                }
                return Ok(None);
            };
            self.require_alike(&throughput)?;
            match side {
                Side::A => pair.a = throughput.per_second,
                Side::B => pair.b = throughput.per_second,
            }
        }
        Ok(Some(pair))
    }

    fn run_one(
        &self,
        side: Side,
        index: usize,
        seed: u64,
    ) -> Result<Option<Throughput>, GateError> {
        let path = self.output_path(side, index);
        let output = File::options().append(true).create_new(true).open(&path);
        let errors = tempfile::tempfile().map_err(file_error(&std::env::temp_dir()))?;
        let mut shell = Command::new("/bin/sh");
        shell.arg("-c").arg(match side {
            Side::A => &self.gate.a,
            Side::B => &self.gate.b,
        });
        shell.env("SEED", seed.to_string()).env(DRAWN_SEED_VARIABLE, seed.to_string());
        shell.stdout(output.map_err(file_error(&path))?);
        shell.stderr(errors.try_clone().map_err(file_error(&path))?);

        let failure = |cause: String| {
            let last_words = last_lines(&errors).unwrap_or_default();
            GateError::Command { side: side.letter(), seed, cause, last_words }
        };
        let supervision = Supervision {
            mark: &format!("{:016x}", getrandom::u64()?),
            time_limit_seconds: Some(self.seconds_left()),
            silence: None,
            interrupt: self.interrupt,
        };
        match supervision.run(shell) {
            Ok(Exit::Status(0)) => {}
            Ok(Exit::TimeLimit | Exit::Interrupted) => return Ok(None),
            Ok(exit) => return Err(failure(format!("it {}", exit::describe(exit)))),
            Err(error) => return Err(failure(format!("it could not be started: {error}"))),
        }
        let output = File::open(&path).map_err(file_error(&path))?;
        let throughput = Throughput::of_output(output, self.gate.work_key);
        throughput.map(Some).map_err(|error| failure(error.to_string()))
    }

    fn require_alike(&mut self, throughput: &Throughput) -> Result<(), GateError> {
        let first = self.first.get_or_insert_with(|| throughput.clone());
        if first.unit == throughput.unit && first.benchmark == throughput.benchmark {
            return Ok(());
        }
        let describe = |it: &Throughput| format!("{} a second of {:?}", it.unit, it.benchmark);
        Err(GateError::Unlike(describe(first), describe(throughput)))
    }
}

fn last_lines(mut file: &File) -> io::Result<Vec<String>> {
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(QUOTED_BYTES)))?;
    let mut bytes = Vec::new();
    file.take(QUOTED_BYTES).read_to_end(&mut bytes)?;
    let mut lines: Vec<_> = String::from_utf8_lossy(&bytes).lines().map(str::to_owned).collect();
    Ok(lines.split_off(lines.len().saturating_sub(QUOTED_LINES)))
}
