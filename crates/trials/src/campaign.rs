//! Takes a plan from wherever its ledger stands to the scored `result_<i>.txt`.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::UNIX_EPOCH;

use rustix::process::Signal;
use trainmark_results::{ATTEMPTS_FOLDER, LooseLogs, Options, judge, judge_folder, olympic_score};
use trainmark_rules::{Code, Facts, Level, Ruleset};

use crate::exit::Exit;
use crate::ledger::{End, Entry, History, Ledger, Start, Verdict, history_in};
use crate::process::{Supervision, kill_leftovers};
use crate::record::sha256;
use crate::{DRAWN_SEED_VARIABLE, Error, Plan, definition, window};

/// A disk that cannot take this much is taken to have cut the log short.
const SPARE_BYTES: usize = 64 << 10;
/// Faults of a set that no later run can mend.
const FATAL: [Code; 4] =
    [Code::SettingsDiffer, Code::SeedMissing, Code::SeedReused, Code::RunDuplicated];

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trial {
    pub index: usize,
    pub seed: u64,
    pub log: PathBuf,
    /// The time to train, or why the run does not count.
    pub minutes: Result<f64, String>,
    /// Whether an earlier invocation made it.
    pub is_resumed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    Complete,
    /// The runs still to come could not make a valid set, for this reason.
    Hopeless(String),
    Interrupted,
}

/// Where a trainer's standard error goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Errors {
    ToLog,
    Shown,
}

pub struct Campaign {
    folder: PathBuf,
    plan: Plan,
    /// `None` if it is inferred from each log.
    ruleset: Option<&'static Ruleset>,
    facts: &'static Facts,
    ledger: Ledger,
}

impl Campaign {
    /// Refuses what `open` would, as far as that can be known without writing.
    pub fn check(folder: &Path, plan: &Plan) -> Result<(), Error> {
        let history = history_in(folder)?.unwrap_or_default();
        is_new(folder, plan, &history)?;
        definition::check_copy(folder, plan, &history)
    }

    /// Begins the plan in the folder, or takes it up again there.
    pub fn open(folder: &Path, plan: Plan) -> Result<Self, Error> {
        let definition = definition::of_plan(&plan)?;
        let ruleset = match &definition {
            Some(definition) => Some(definition.ruleset()),
            None => plan.ruleset.as_deref().and_then(|name| Ruleset::named(name).ok()),
        };
        let facts = Facts::under(ruleset, &plan.benchmark)
            .filter(|_| plan.runs > 0)
            .ok_or_else(|| Error::UnknownBenchmark(plan.benchmark.clone()))?;
        Self::check(folder, &plan)?;
        fs::create_dir_all(folder.join(ATTEMPTS_FOLDER)).map_err(Error::file(folder))?;
        let mut ledger = Ledger::open(folder)?;
        if is_new(folder, &plan, &ledger.history)? {
            ledger.begin(plan.clone(), seeds(&plan)?)?;
        }
        definition::keep_copy(folder, definition.as_ref())?;
        let mut campaign = Self { folder: folder.to_owned(), plan, ruleset, facts, ledger };
        if let Some((start, None)) = campaign.ledger.history.attempts.last().cloned() {
            kill_leftovers(&start.mark);
            campaign.end(&start, Exit::Unknown)?;
        }
        for (start, end) in campaign.ledger.history.finished() {
            let log = start.log_in(&campaign.folder);
            if sha256(File::open(&log)).map_err(Error::file(&log))? != end.log_sha256 {
                return Err(Error::Altered(log));
            }
        }
        Ok(campaign)
    }

    /// `command` gives the process for a seed; its standard output becomes the log.
    pub fn run(
        &mut self,
        command: impl Fn(u64) -> Command,
        errors: Errors,
        interrupt: &AtomicBool,
        mut report: impl FnMut(&Trial),
    ) -> Result<Ending, Error> {
        let (resumed, has_spares) =
            (self.ledger.history.finished().count(), self.plan.runs > self.facts.runs);
        let (mut trials, mut faults) =
            (Vec::new(), vec![None; 1 + self.plan.runs.saturating_sub(self.facts.runs)]);
        for (index, seed) in self.ledger.history.seeds.clone().into_iter().enumerate() {
            if index >= resumed {
                if window::is_hopeless(&faults) {
                    return Ok(Ending::Hopeless(
                        faults.into_iter().flatten().next().unwrap_or_default(),
                    ));
                }
                if !interrupt.load(Ordering::Relaxed) {
                    self.attempt(index, seed, command(seed), errors, interrupt)?;
                }
            }
            let Some((start, end)) = self.ledger.history.finished().nth(index) else {
                return Ok(Ending::Interrupted);
            };
            let minutes = match &end.verdict {
                Verdict::Minutes(minutes) => Ok(*minutes),
                Verdict::Failed(reason) | Verdict::Void(reason) => Err(reason.clone()),
            };
            let trial = Trial {
                index,
                seed,
                log: start.log_in(&self.folder),
                minutes,
                is_resumed: index < resumed,
            };
            if !has_spares {
                self.publish(&trial, index)?;
            }
            report(&trial);
            trials.push(trial);
            self.note_faults(&trials, &mut faults);
        }
        if has_spares {
            let times: Vec<_> =
                trials.iter().map(|trial| trial.minutes.as_ref().ok().copied()).collect();
            let score = |(times, fault): (_, Option<String>)| {
                olympic_score(times, self.facts.dropped).filter(|_| fault.is_none())
            };
            let scores: Vec<_> = times.windows(self.facts.runs).zip(faults).map(score).collect();
            let chosen = trials[window::median(&scores)..].iter().zip(0..self.facts.runs);
            chosen.into_iter().try_for_each(|(trial, place)| self.publish(trial, place))?;
        }
        Ok(Ending::Complete)
    }

    fn attempt(
        &mut self,
        run: usize,
        seed: u64,
        mut command: Command,
        errors: Errors,
        interrupt: &AtomicBool,
    ) -> Result<(), Error> {
        let mark = format!("{:016x}", getrandom::u64()?);
        let time_limit_seconds = self.plan.time_limit_seconds;
        let supervision =
            Supervision { mark: &mark, time_limit_seconds, silence_limit_seconds: None, interrupt };
        if let Some(before) = &self.plan.before {
            let mut shell = Command::new("/bin/sh");
            shell.args(["-c", before]).env("SEED", seed.to_string()).stdout(io::stderr());
            match supervision
                .run(shell)
                .map_err(|source| Error::Process { program: before.clone(), source })?
            {
                Exit::Status(0) => {}
                Exit::Interrupted => return Ok(()),
                exit => return Err(Error::Before(exit.to_string())),
            }
        }
        let unix_seconds = UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs());
        let start = Start {
            attempt: self.ledger.history.attempts.len(),
            run,
            seed,
            unix_seconds,
            mark: mark.clone(),
        };
        self.ledger.append(Entry::Start(start.clone()))?;
        let path = start.log_in(&self.folder);
        let log = File::options()
            .append(true)
            .create_new(true)
            .open(&path)
            .map_err(Error::file(&path))?;
        command.env("SEED", seed.to_string()).stdout(log.try_clone().map_err(Error::file(&path))?);
        command
            .envs(self.plan.first_seed.is_none().then(|| (DRAWN_SEED_VARIABLE, seed.to_string())));
        if errors == Errors::ToLog {
            command.stderr(log.try_clone().map_err(Error::file(&path))?);
        }
        let program = command.get_program().to_string_lossy().into_owned();
        let silence_limit_seconds = self.plan.silence_limit_seconds.map(|limit| (limit, &log));
        let exit = Supervision { silence_limit_seconds, ..supervision }.run(command);
        self.end(&start, *exit.as_ref().unwrap_or(&Exit::NotStarted))?;
        exit.map(drop).map_err(|source| Error::Process { program, source })
    }

    fn end(&mut self, start: &Start, exit: Exit) -> Result<(), Error> {
        let path = start.log_in(&self.folder);
        let settle = || {
            File::options().append(true).create(true).open(&path)?.sync_all()?;
            File::open(self.folder.join(ATTEMPTS_FOLDER))?.sync_all()?;
            sha256(File::open(&path))
        };
        let log_sha256 = settle().map_err(Error::file(&path))?;
        let minutes = self.minutes_in(&path);
        let is_full = minutes.is_err() && (exit.is_by(Signal::XFSZ) || !self.has_room());
        let process = format!("the process {exit}");
        let verdict = match (exit, minutes) {
            _ if is_full => Verdict::Void("the disk was full".to_owned()),
            (Exit::Status(0) | Exit::Unknown | Exit::Interrupted, Ok(minutes)) => {
                Verdict::Minutes(minutes)
            }
            (Exit::Unknown | Exit::Interrupted | Exit::NotStarted, _) => Verdict::Void(process),
            (_, Ok(_)) => Verdict::Failed(format!("{process}, although its log converged")),
            (_, Err(fault)) => Verdict::Failed(format!("{process}; {fault}")),
        };
        self.ledger.append(Entry::End(End {
            attempt: start.attempt,
            exit,
            verdict,
            log_sha256,
        }))?;
        if is_full { Err(Error::DiskFull(self.folder.clone())) } else { Ok(()) }
    }

    fn has_room(&self) -> bool {
        let write =
            |mut file: File| file.write_all(&[1; SPARE_BYTES]).and_then(|()| file.sync_data());
        tempfile::tempfile_in(&self.folder).and_then(write).is_ok()
    }

    fn options(&self) -> Options {
        let mut options = Options::default();
        options.loose_logs = LooseLogs::Together;
        options.ruleset = self.ruleset;
        options
    }

    fn minutes_in(&self, log: &Path) -> Result<f64, String> {
        let set = judge(&[log.to_owned()], &self.options())
            .0
            .sets
            .pop()
            .ok_or("the log cannot be read")?;
        let minutes = set.runs.first().ok_or("the log cannot be read")?.minutes.clone()?;
        if set.benchmark == self.plan.benchmark {
            Ok(minutes)
        } else {
            Err(format!("the log is of {}", set.benchmark))
        }
    }

    /// Why a set that begins with these runs cannot be valid.
    fn fault_of(&self, trials: &[Trial]) -> Option<String> {
        if trials.iter().filter(|trial| trial.minutes.is_err()).count() > self.facts.dropped {
            return Some("too many runs failed".to_owned());
        }
        // Only a folder is judged as one set whatever its logs lack.
        let folder = tempfile::tempdir().ok()?;
        for trial in trials {
            let link = folder.path().join(format!("result_{}.txt", trial.index));
            std::os::unix::fs::symlink(trial.log.canonicalize().ok()?, link).ok()?;
        }
        let mut findings = judge_folder(folder.path(), &self.options()).findings.into_iter();
        findings
            .find(|finding| finding.level == Level::Error && FATAL.contains(&finding.code))
            .map(|finding| finding.message)
    }

    /// Looks again at each window that the latest run is part of.
    fn note_faults(&self, trials: &[Trial], faults: &mut [Option<String>]) {
        let recent = faults
            .iter_mut()
            .enumerate()
            .take(trials.len())
            .skip(trials.len().saturating_sub(self.facts.runs));
        recent
            .filter(|(_, fault)| fault.is_none())
            .for_each(|(first, fault)| *fault = self.fault_of(&trials[first..]));
    }

    /// The file appears whole or not at all, and never replaces another.
    fn publish(&self, trial: &Trial, place: usize) -> Result<(), Error> {
        let target = self.folder.join(format!("result_{place}.txt"));
        let write = || {
            let mut staged = tempfile::NamedTempFile::new_in(self.folder.join(ATTEMPTS_FOLDER))?;
            let mut log = File::open(&trial.log)?;
            match trial.minutes.as_ref().err().filter(|_| self.minutes_in(&trial.log).is_ok()) {
                Some(reason) => write_unfinished(&log, &mut staged, reason)?,
                None => io::copy(&mut log, &mut staged).map(drop)?,
            }
            if target.exists() {
                return Ok(sha256(staged.reopen())? == sha256(File::open(&target))?);
            }
            staged.as_file().set_permissions(log.metadata()?.permissions())?;
            staged.as_file().sync_all()?;
            staged.persist_noclobber(&target)?;
            Ok(true)
        };
        if write().map_err(Error::file(&target))? { Ok(()) } else { Err(Error::Altered(target)) }
    }
}

/// A log that converged would pass for a result although its process failed. The checks of a set need its beginning.
fn write_unfinished(log: &File, copy: &mut impl Write, reason: &str) -> io::Result<()> {
    let mut copy = BufWriter::new(copy);
    for line in BufReader::new(log).split(b'\n') {
        let line = line?;
        if String::from_utf8_lossy(&line).contains("run_stop") {
            break;
        }
        copy.write_all(&line).and_then(|()| writeln!(copy))?;
    }
    writeln!(copy, "This run failed: {reason}. Its whole log is among the attempts.")
        .and_then(|()| copy.flush())
}

/// Whether the plan has yet to be entered in the folder's ledger.
fn is_new(folder: &Path, plan: &Plan, history: &History) -> Result<bool, Error> {
    let names = |folder: &Path| {
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name())
    };
    let has_runs = names(folder).any(|name| name.to_string_lossy().starts_with("result_"))
        || names(&folder.join(ATTEMPTS_FOLDER)).next().is_some();
    match history.plan.as_ref().map(|first| plan.difference_from(first)) {
        None if has_runs => Err(Error::Occupied(folder.to_owned())),
        Some(Some(difference)) if history.has_begun() => {
            Err(Error::PlanChanged { folder: folder.to_owned(), difference })
        }
        found => Ok(found != Some(None)),
    }
}

/// Drawn seeds have 31 bits, which every framework accepts.
fn seeds(plan: &Plan) -> Result<Vec<u64>, Error> {
    let (mut seeds, mut seen) = (Vec::new(), HashSet::new());
    while seeds.len() < plan.runs {
        let seed = match plan.first_seed {
            Some(first) => first.wrapping_add(seeds.len() as u64),
            None => (getrandom::u32()? >> 1).into(),
        };
        seeds.extend(seen.insert(seed).then_some(seed));
    }
    Ok(seeds)
}
