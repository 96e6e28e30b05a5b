//! Takes a plan from wherever its ledger stands to the scored `result_<i>.txt`.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::UNIX_EPOCH;

use rustix::process::Signal;
use sha2::{Digest, Sha256};
use trainmark_results::{LooseLogs, Options, SetReport, judge};
use trainmark_rules::{Code, Facts, Level, Ruleset};

use crate::exit::Exit;
use crate::ledger::{ATTEMPTS_FOLDER, End, Entry, Ledger, Start, Verdict};
use crate::process::{Supervision, kill_marked};
use crate::{DRAWN_SEED_VARIABLE, Error, LEDGER_FILE, Plan, window};

/// A disk that cannot take this much is taken to have cut the log short.
const SPARE_BYTES: usize = 64 << 10;
/// Faults of a set that no later run can mend.
const FATAL: [Code; 3] = [Code::SettingsDiffer, Code::SeedReused, Code::RunDuplicated];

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
    facts: &'static Facts,
    ledger: Ledger,
}

impl Campaign {
    /// Begins the plan in the folder, or takes it up again there.
    pub fn open(folder: &Path, plan: Plan) -> Result<Self, Error> {
        let facts = Facts::of(&plan.benchmark)
            .filter(|_| plan.runs > 0)
            .ok_or_else(|| Error::UnknownBenchmark(plan.benchmark.clone()))?;
        let has_runs = || {
            let names = |folder| {
                fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name())
            };
            names(folder.to_owned()).any(|name| name.to_string_lossy().starts_with("result_"))
                || names(folder.join(ATTEMPTS_FOLDER)).next().is_some()
        };
        if has_runs() && !folder.join(LEDGER_FILE).exists() {
            return Err(Error::Occupied(folder.to_owned()));
        }
        fs::create_dir_all(folder.join(ATTEMPTS_FOLDER)).map_err(Error::file(folder))?;
        let mut ledger = Ledger::open(folder)?;
        match ledger.history.plan.as_ref().map(|first| plan.difference_from(first)) {
            None if has_runs() => return Err(Error::Occupied(folder.to_owned())),
            None => ledger.begin(plan.clone(), seeds(&plan)?)?,
            Some(Some(difference)) => {
                return Err(Error::PlanChanged { folder: folder.to_owned(), difference });
            }
            Some(None) => {}
        }
        let mut campaign = Self { folder: folder.to_owned(), plan, facts, ledger };
        if let Some((start, None)) = campaign.ledger.history.attempts.last().cloned() {
            kill_marked(&start.mark);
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
        let mut trials = Vec::new();
        for (index, seed) in self.ledger.history.seeds.clone().into_iter().enumerate() {
            if index >= resumed {
                if let Some(reason) = self.hopeless(&trials) {
                    return Ok(Ending::Hopeless(reason));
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
        }
        if has_spares {
            let scores: Vec<_> =
                trials.windows(self.facts.runs).map(|window| self.score(window)).collect();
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

    fn judge(&self, logs: &[PathBuf]) -> Option<SetReport> {
        let mut options = Options::default();
        options.loose_logs = LooseLogs::Together;
        options.ruleset = self.plan.ruleset.as_deref().and_then(|name| Ruleset::named(name).ok());
        judge(logs, &options).0.sets.pop()
    }

    fn minutes_in(&self, log: &Path) -> Result<f64, String> {
        let set = self.judge(&[log.to_owned()]).ok_or("the log cannot be read")?;
        let minutes = set.runs.first().ok_or("the log cannot be read")?.minutes.clone()?;
        if set.benchmark == self.plan.benchmark {
            Ok(minutes)
        } else {
            Err(format!("the log is of {}", set.benchmark))
        }
    }

    /// A fault of these runs taken together.
    fn fatal_fault(&self, trials: &[Trial]) -> Option<String> {
        let converged = trials.iter().filter(|trial| trial.minutes.is_ok());
        let set = self.judge(&Vec::from_iter(converged.map(|trial| trial.log.clone())))?;
        let mut errors = set.findings.into_iter().filter(|finding| finding.level == Level::Error);
        errors.find(|finding| FATAL.contains(&finding.code)).map(|finding| finding.message)
    }

    fn hopeless(&self, trials: &[Trial]) -> Option<String> {
        let failed: Vec<_> = trials.iter().map(|trial| trial.minutes.is_err()).collect();
        if window::is_hopeless(&failed, self.plan.runs, self.facts.runs, self.facts.dropped) {
            return Some("too many runs failed".to_owned());
        }
        // With spares, other windows may be free of the fault.
        (self.plan.runs <= self.facts.runs).then(|| self.fatal_fault(trials)).flatten()
    }

    fn score(&self, window: &[Trial]) -> Option<f64> {
        let times: Vec<_> =
            window.iter().map(|trial| trial.minutes.as_ref().ok().copied()).collect();
        trainmark_results::olympic_score(&times, self.facts.dropped)
            .filter(|_| self.fatal_fault(window).is_none())
    }

    /// The file appears whole or not at all, and never replaces another.
    fn publish(&self, trial: &Trial, place: usize) -> Result<(), Error> {
        let target = self.folder.join(format!("result_{place}.txt"));
        // A log that converged would pass for a result, although its process failed.
        let stand_in = trial.minutes.as_ref().err().filter(|_| self.minutes_in(&trial.log).is_ok());
        let contents = || -> io::Result<Box<dyn Read>> {
            Ok(match stand_in {
                Some(reason) => Box::new(io::Cursor::new(format!("This run failed: {reason}.\n"))),
                None => Box::new(File::open(&trial.log)?),
            })
        };
        let write = || {
            if target.exists() {
                return Ok(sha256(contents())? == sha256(File::open(&target))?);
            }
            let mut staged = tempfile::NamedTempFile::new_in(self.folder.join(ATTEMPTS_FOLDER))?;
            io::copy(&mut contents()?, &mut staged)?;
            staged.as_file().set_permissions(fs::metadata(&trial.log)?.permissions())?;
            staged.as_file().sync_all()?;
            staged.persist_noclobber(&target)?;
            Ok(true)
        };
        if write().map_err(Error::file(&target))? { Ok(()) } else { Err(Error::Altered(target)) }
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

fn sha256(source: io::Result<impl Read>) -> io::Result<String> {
    let mut hash = Sha256::new();
    io::copy(&mut source?, &mut hash)?;
    Ok(format!("{:x}", hash.finalize()))
}
