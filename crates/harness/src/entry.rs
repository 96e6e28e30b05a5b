//! A benchmark with its types erased, so that a program can keep a list of them.

use std::io::Write;
use std::path::Path;

use rayon::ThreadPool;

use crate::benchmark::Benchmark;
use crate::context::Interrupt;
use crate::preflight::{self, Briefing, CheckedRun};
use crate::prepare::{DataProgress, Preparation};
use crate::probe::{self, ProbeReport};
use crate::refusal::{Failure, Refusal};
use crate::request::{Purpose, Request};
use crate::run::{self, Observer, Outcome};

/// One benchmark in a program's list of them.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Entry {
    /// [`Benchmark::NAME`]
    pub name: &'static str,
    /// [`Benchmark::RESULT_FIELDS`]
    pub result_fields: &'static str,
    /// [`Benchmark::prepare_data`]
    pub prepare_data: fn(&Preparation, DataProgress) -> Result<String, Refusal>,
    /// [`Benchmark::verify_data`]
    pub verify_data: fn(&Path, DataProgress) -> Result<String, Refusal>,
    preflight: fn(&Request, Purpose) -> Result<Job, Refusal>,
}

impl Entry {
    /// The entry of a benchmark.
    pub const fn of<B: Benchmark>() -> Self {
        Self {
            name: B::NAME,
            result_fields: B::RESULT_FIELDS,
            prepare_data: B::prepare_data,
            verify_data: B::verify_data,
            preflight: Job::checked::<B>,
        }
    }

    /// Makes every check that can be made before a run, and returns the run ready to start.
    pub fn preflight(&self, request: &Request) -> Result<Job, Refusal> {
        (self.preflight)(request, Purpose::Run)
    }

    /// As [`preflight`](Self::preflight), for [`Job::probe`]. The default preset is the probe, and
    /// a reference preset without data gets generated inputs.
    pub fn preflight_probe(&self, request: &Request) -> Result<Job, Refusal> {
        (self.preflight)(request, Purpose::Probe)
    }
}

/// A run that has passed preflight.
pub struct Job {
    run: Box<dyn AnyCheckedRun>,
    pool: ThreadPool,
}

impl Job {
    fn checked<B: Benchmark>(request: &Request, purpose: Purpose) -> Result<Self, Refusal> {
        let (run, pool) = preflight::check::<B>(request, purpose)?;
        Ok(Self { run: Box::new(run), pool })
    }

    /// What the run will be.
    pub fn briefing(&self) -> &Briefing {
        self.run.briefing()
    }

    /// Trains to the target, and writes the records to `log`.
    ///
    /// `observer` is called after every update and every evaluation.
    pub fn run(
        self,
        log: &mut (dyn Write + Send),
        observer: Observer,
        interrupt: Interrupt,
    ) -> Outcome {
        self.pool.install(|| self.run.run(log, observer, interrupt))
    }

    /// Times so many single updates, after one that is not timed.
    pub fn probe(self, steps: u64, interrupt: Interrupt) -> Result<ProbeReport, Failure> {
        self.pool.install(|| self.run.probe(steps, interrupt))
    }
}

/// A [`CheckedRun`] of any benchmark.
trait AnyCheckedRun: Send {
    fn briefing(&self) -> &Briefing;

    fn run(
        self: Box<Self>,
        log: &mut (dyn Write + Send),
        observer: Observer,
        interrupt: Interrupt,
    ) -> Outcome;

    fn probe(self: Box<Self>, steps: u64, interrupt: Interrupt) -> Result<ProbeReport, Failure>;
}

impl<B: Benchmark> AnyCheckedRun for CheckedRun<B> {
    fn briefing(&self) -> &Briefing {
        &self.briefing
    }

    fn run(
        self: Box<Self>,
        log: &mut (dyn Write + Send),
        observer: Observer,
        interrupt: Interrupt,
    ) -> Outcome {
        run::execute(*self, log, observer, interrupt)
    }

    fn probe(self: Box<Self>, steps: u64, interrupt: Interrupt) -> Result<ProbeReport, Failure> {
        probe::measure(*self, steps, interrupt)
    }
}
