//! A benchmark with its types erased, so that a program can keep a list of them.

use std::io::Write;
use std::path::Path;

use rayon::ThreadPool;

use crate::preflight::{Cleared, Purpose, clear};
use crate::run::{Observer, execute};
use crate::{
    Benchmark, Briefing, DataProgress, Failure, Interrupt, Outcome, Preparation, ProbeReport,
    Refusal, Request,
};

#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Entry {
    pub name: &'static str,
    pub result_fields: &'static str,
    pub prepare_data: fn(&Preparation, DataProgress) -> Result<String, Refusal>,
    pub verify_data: fn(&Path, DataProgress) -> Result<String, Refusal>,
    preflight: fn(&Request, Purpose) -> Result<Job, Refusal>,
}

impl Entry {
    pub const fn of<B: Benchmark>() -> Self {
        Self {
            name: B::NAME,
            result_fields: B::RESULT_FIELDS,
            prepare_data: B::prepare_data,
            verify_data: B::verify_data,
            preflight: |request, purpose| {
                clear::<B>(request, purpose).map(|(run, pool)| Job { run: Box::new(run), pool })
            },
        }
    }

    pub fn preflight(&self, request: &Request) -> Result<Job, Refusal> {
        (self.preflight)(request, Purpose::Run)
    }

    /// As [`preflight`](Self::preflight), but the preset defaults to `probe`, and missing data is generated.
    pub fn preflight_probe(&self, request: &Request) -> Result<Job, Refusal> {
        (self.preflight)(request, Purpose::Probe)
    }
}

/// A run that has passed preflight.
pub struct Job {
    run: Box<dyn Erased>,
    pool: ThreadPool,
}

impl Job {
    pub fn briefing(&self) -> &Briefing {
        self.run.briefing()
    }

    /// Trains to the target, writing the records to `log`.
    pub fn run(
        self,
        log: &mut (dyn Write + Send),
        observer: Observer,
        interrupt: Interrupt,
    ) -> Outcome {
        self.pool.install(|| self.run.run(log, observer, interrupt))
    }

    pub fn probe(self, steps: u64, interrupt: Interrupt) -> Result<ProbeReport, Failure> {
        self.pool.install(|| self.run.probe(steps, interrupt))
    }
}

trait Erased: Send {
    fn briefing(&self) -> &Briefing;
    fn run(
        self: Box<Self>,
        log: &mut (dyn Write + Send),
        observer: Observer,
        interrupt: Interrupt,
    ) -> Outcome;
    fn probe(self: Box<Self>, steps: u64, interrupt: Interrupt) -> Result<ProbeReport, Failure>;
}

impl<B: Benchmark> Erased for Cleared<B> {
    fn briefing(&self) -> &Briefing {
        &self.briefing
    }

    fn run(
        self: Box<Self>,
        log: &mut (dyn Write + Send),
        observer: Observer,
        interrupt: Interrupt,
    ) -> Outcome {
        execute(*self, log, observer, interrupt)
    }

    fn probe(self: Box<Self>, steps: u64, interrupt: Interrupt) -> Result<ProbeReport, Failure> {
        crate::probe::probe(*self, steps, interrupt)
    }
}
