//! Takes a plan from wherever its ledger stands to the scored `result_<i>.txt`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use trainmark_ledger::{ATTEMPTS_FOLDER, End, Entry, Exit, History, Start, Verdict};
use trainmark_results::{LoadedRun, Selection};
use trainmark_rules::{Facts, Ruleset};

use crate::ledger::{Ledger, hash_of, sync_folder};
use crate::process::{Silence, Supervision, kill_leftovers};
use crate::publish::publish;
use crate::verdict::{Lifetime, minutes_in, unix_seconds, verdict};
use crate::{DRAWN_SEED_VARIABLE, Error, Plan, definition, exit};

/// A disk that cannot take this much is taken to have cut the log short.
const SPARE_BYTES: usize = 64 << 10;

/// One run of a campaign, once it has ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trial {
    /// Which of the planned runs it is, from 0.
    pub index: usize,
    /// The seed that it was given.
    pub seed: u64,
    /// Its log, among the attempts.
    pub log: PathBuf,
    /// The time to train, or why the run does not count.
    pub minutes: Result<f64, String>,
    /// Says so if its log has another seed than it was given.
    pub seed_warning: Option<String>,
    /// Whether an earlier invocation made it.
    pub is_resumed: bool,
    /// Whether its log has a time, which it may although the run failed.
    log_converged: bool,
}

/// Why a campaign stopped.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// Every planned run has been made.
    Complete,
    /// The runs still to come could not make a valid set, for this reason.
    Hopeless(String),
    /// It was asked to stop, and can be resumed.
    Interrupted,
}

/// Where a trainer's standard error goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Errors {
    /// Into the log, among its standard output.
    ToLog,
    /// To this process's standard error.
    Shown,
}

/// A plan at work in a folder, which it keeps locked.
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
        let history = History::in_folder(folder).map_err(Error::ledger_in(folder))?;
        let history = history.unwrap_or_default();
        is_new(folder, plan, &history)?;
        definition::check_copy(folder, plan, Plan::recorded(&history, folder)?.as_ref())
    }

    /// Begins the plan in the folder, or takes it up again there.
    pub fn open(folder: &Path, plan: Plan) -> Result<Self, Error> {
        let ruleset = plan.stated_ruleset()?;
        let facts = match Facts::under(ruleset, &plan.benchmark) {
            Some(facts) if plan.runs > 0 => facts,
            _ => return Err(Error::UnknownBenchmark(plan.benchmark)),
        };
        Self::check(folder, &plan)?;
        fs::create_dir_all(folder.join(ATTEMPTS_FOLDER)).map_err(Error::file(folder))?;
        let mut ledger = Ledger::open(folder)?;
        if is_new(folder, &plan, &ledger.history)? {
            ledger.begin(&plan)?;
        }
        definition::keep_copy(folder, ruleset.and_then(Ruleset::definition))?;

        let mut campaign = Self { folder: folder.to_owned(), plan, ruleset, facts, ledger };
        if let Some(start) = campaign.ledger.history.open_attempt().cloned() {
            kill_leftovers(&start.mark);
            campaign.end_attempt(&start, Exit::Unknown, Lifetime::since(&start))?;
        }
        for (start, end) in campaign.ledger.history.finished() {
            let log = start.log_in(folder);
            if hash_of(&log)? != end.log_sha256 {
                return Err(Error::Altered(log));
            }
        }
        Ok(campaign)
    }

    /// Makes the runs that are still to be made, and reports each, the earlier ones too.
    ///
    /// `command` gives the process for a seed; its standard output becomes the log.
    pub fn run(
        &mut self,
        command: impl Fn(u64) -> Command,
        errors: Errors,
        interrupt: &AtomicBool,
        mut report: impl FnMut(&Trial),
    ) -> Result<Ending, Error> {
        let resumed = self.ledger.history.finished().count();
        let mut selection = Selection::new(self.plan.runs, self.facts);
        let mut trials = Vec::new();
        let mut published = 0;
        for (index, seed) in self.ledger.history.seeds.clone().into_iter().enumerate() {
            if index >= resumed {
                if let Some(reason) = selection.why_hopeless() {
                    return Ok(Ending::Hopeless(reason.to_owned()));
                }
                if !interrupt.load(Ordering::Relaxed) {
                    self.attempt(index, seed, command(seed), errors, interrupt)?;
                }
            }
            let Some((start, end)) = self.ledger.history.finished().nth(index) else {
                return Ok(Ending::Interrupted);
            };
            let path = start.log_in(&self.folder);
            let log = LoadedRun::read(&path, self.ruleset).ok();
            trials.push(Trial {
                index,
                seed,
                log: path,
                minutes: end.verdict.minutes().map_err(str::to_owned),
                seed_warning: log.as_ref().and_then(|log| log.other_seed_than(seed)),
                is_resumed: index < resumed,
                log_converged: log.as_ref().is_some_and(|log| log.minutes().is_ok()),
            });
            selection.push(end.verdict.minutes().ok(), log);
            for trial in &trials[selection.chosen()][published..] {
                publish(&self.folder, published, &trial.log, trial.hidden_failure())?;
                published += 1;
            }
            report(&trials[index]);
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
        let mut supervision =
            Supervision { mark: &mark, time_limit_seconds, silence: None, interrupt };
        if let Some(before) = &self.plan.before
            && run_before(before, seed, &supervision)? == Exit::Interrupted
        {
            return Ok(());
        }

        let start = Start {
            attempt: self.ledger.history.attempts.len(),
            run,
            seed,
            unix_seconds: unix_seconds() as u64,
            mark: mark.clone(),
        };
        self.ledger.append(Entry::Start(start.clone()))?;
        let path = start.log_in(&self.folder);
        let log = send_output_to(&path, &mut command, errors).map_err(Error::file(&path))?;
        command.env("SEED", seed.to_string());
        if self.plan.first_seed.is_none() {
            command.env(DRAWN_SEED_VARIABLE, seed.to_string());
        }
        if let Some(limit_seconds) = self.plan.silence_limit_seconds {
            supervision.silence = Some(Silence { limit_seconds, log: &log });
        }

        let program = command.get_program().to_string_lossy().into_owned();
        let began = unix_seconds();
        let outcome = supervision.run(command);
        let exit = *outcome.as_ref().unwrap_or(&Exit::NotStarted);
        self.end_attempt(&start, exit, Lifetime::until_now(began))?;
        outcome.map_err(|source| Error::Process { program, source })?;
        Ok(())
    }

    fn end_attempt(&mut self, start: &Start, exit: Exit, lifetime: Lifetime) -> Result<(), Error> {
        let path = start.log_in(&self.folder);
        self.sync_log(&path).map_err(Error::file(&path))?;
        let log_sha256 = hash_of(&path)?;
        let log = LoadedRun::read(&path, self.ruleset);
        let minutes = minutes_in(&log, &self.plan.benchmark, lifetime);
        let is_disk_full =
            minutes.is_err() && (exit::is_by(exit, exit::Signal::FileTooLarge) || !self.has_room());
        let verdict = if is_disk_full {
            Verdict::Void("the disk was full".to_owned())
        } else {
            verdict(exit, minutes)
        };
        self.ledger.append(Entry::End(End {
            attempt: start.attempt,
            exit,
            verdict,
            log_sha256,
        }))?;
        if is_disk_full { Err(Error::DiskFull(self.folder.clone())) } else { Ok(()) }
    }

    /// A supervisor may have died before it made the log, so that is made here if need be.
    fn sync_log(&self, path: &Path) -> io::Result<()> {
        File::options().append(true).create(true).open(path)?.sync_all()?;
        sync_folder(&self.folder.join(ATTEMPTS_FOLDER))
    }

    fn has_room(&self) -> bool {
        let write_some = || {
            let mut file = tempfile::tempfile_in(&self.folder)?;
            file.write_all(&[1; SPARE_BYTES])?;
            file.sync_data()
        };
        write_some().is_ok()
    }
}

impl Trial {
    fn hidden_failure(&self) -> Option<&str> {
        match &self.minutes {
            Err(reason) if self.log_converged => Some(reason),
            _ => None,
        }
    }
}

/// Runs the plan's `before` command, which has to succeed unless it is interrupted.
fn run_before(before: &str, seed: u64, supervision: &Supervision) -> Result<Exit, Error> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", before]).env("SEED", seed.to_string()).stdout(io::stderr());
    match supervision.run(shell) {
        Ok(exit @ (Exit::Status(0) | Exit::Interrupted)) => Ok(exit),
        Ok(exit) => Err(Error::Before(exit::describe(exit))),
        Err(source) => Err(Error::Process { program: before.to_owned(), source }),
    }
}

/// Makes the log, which must not exist yet, and returns it.
fn send_output_to(path: &Path, command: &mut Command, errors: Errors) -> io::Result<File> {
    let log = File::options().append(true).create_new(true).open(path)?;
    command.stdout(log.try_clone()?);
    if errors == Errors::ToLog {
        command.stderr(log.try_clone()?);
    }
    Ok(log)
}

/// Whether the plan has yet to be entered in the folder's ledger.
fn is_new(folder: &Path, plan: &Plan, history: &History) -> Result<bool, Error> {
    let Some(first) = Plan::recorded(history, folder)? else {
        return if has_runs(folder) { Err(Error::Occupied(folder.to_owned())) } else { Ok(true) };
    };
    match plan.difference_from(&first) {
        None => Ok(false),
        Some(_) if !history.has_begun() => Ok(true),
        Some(difference) => Err(Error::PlanChanged { folder: folder.to_owned(), difference }),
    }
}

fn has_runs(folder: &Path) -> bool {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    let has_results =
        entries(folder).any(|entry| entry.file_name().to_string_lossy().starts_with("result_"));
    has_results || entries(&folder.join(ATTEMPTS_FOLDER)).next().is_some()
}
