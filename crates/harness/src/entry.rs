//! A benchmark with its types erased, so that a program can keep a list of them.

use std::io::Write;
use std::path::Path;

use rayon::ThreadPool;
use trainmark_speed::Probe;

use crate::benchmark::Benchmark;
use crate::context::{Interrupt, Running};
use crate::preflight::{self, Briefing, CheckedRun, Preview};
use crate::prepare::{DataProgress, Forecast, Preparation};
use crate::probe::{self, ProbeLength, ProbeOptions, ProbeReport};
use crate::refusal::{Failure, Refusal};
use crate::request::{Purpose, Request};
use crate::run::{self, Abort, Observer, Outcome};

/// One benchmark in a program's list of them.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Entry {
    /// [`Benchmark::NAME`]
    pub name: &'static str,
    /// [`Benchmark::RESULT_FIELDS`]
    pub result_fields: &'static str,
    /// [`Benchmark::OTHER_ROUNDS`]
    pub other_rounds: &'static [&'static str],
    /// Whether it has a [`Benchmark::FITTING`].
    pub can_be_fitted: bool,
    /// [`Benchmark::prepare_data`]
    pub prepare_data: fn(&Preparation, DataProgress) -> Result<String, Refusal>,
    /// [`Benchmark::verify_data`]
    pub verify_data: fn(&Path, DataProgress) -> Result<String, Refusal>,
    forecast: fn(&Preparation) -> Result<Option<Forecast>, Refusal>,
    preview: fn(&Request) -> Result<Option<Preview>, Refusal>,
    preflight: fn(&Request, Purpose) -> Result<Job, Refusal>,
}

impl Entry {
    /// The entry of a benchmark.
    pub const fn of<B: Benchmark>() -> Self {
        Self {
            name: B::NAME,
            result_fields: B::RESULT_FIELDS,
            other_rounds: B::OTHER_ROUNDS,
            can_be_fitted: B::FITTING.is_some(),
            prepare_data: B::prepare_data,
            verify_data: B::verify_data,
            forecast: B::forecast_preparation,
            preview: preflight::preview::<B>,
            preflight: Job::checked::<B>,
        }
    }

    /// What preparing the data will cost, if the benchmark can tell, with a warning if this machine
    /// seems to lack the memory or the disk.
    pub fn forecast_preparation(&self, request: &Preparation) -> Result<Option<Forecast>, Refusal> {
        let Some(mut forecast) = (self.forecast)(request)? else { return Ok(None) };
        forecast.warn_of_shortages(&request.out);
        Ok(Some(forecast))
    }

    /// The settings of a configuration of NVIDIA's that is for other machines or lacks its data.
    /// It is `None` for any request that [`preflight`](Self::preflight) can check here.
    pub fn preview(&self, request: &Request) -> Result<Option<Preview>, Refusal> {
        (self.preview)(request)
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
        let probe = self.measure(ProbeOptions::new(ProbeLength::Steps(steps)), interrupt)?;
        Ok(ProbeReport::of(&probe))
    }

    /// As [`probe`](Self::probe), with all that the updates show about the machine.
    pub fn measure(self, options: ProbeOptions, interrupt: Interrupt) -> Result<Probe, Failure> {
        self.pool.install(|| self.run.measure(options, interrupt))
    }

    /// The quality of the starting weights on the evaluation set. Nothing is trained or logged.
    pub fn evaluate(self, interrupt: Interrupt) -> Result<f64, Failure> {
        self.pool.install(|| self.run.evaluate(interrupt))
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

    fn measure(
        self: Box<Self>,
        options: ProbeOptions,
        interrupt: Interrupt,
    ) -> Result<Probe, Failure>;

    fn evaluate(self: Box<Self>, interrupt: Interrupt) -> Result<f64, Failure>;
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

    fn measure(
        self: Box<Self>,
        options: ProbeOptions,
        interrupt: Interrupt,
    ) -> Result<Probe, Failure> {
        probe::measure(*self, options, interrupt)
    }

    fn evaluate(self: Box<Self>, interrupt: Interrupt) -> Result<f64, Failure> {
        let CheckedRun { plan, context, has_generated_inputs, .. } = *self;
        if has_generated_inputs {
            return Err(Abort::GeneratedInputs.into());
        }
        let running = Running { interrupt };
        let mut model = B::build(plan.blueprint, &context)?;
        let mut data = B::open(plan.source, &context, &running)?;
        model.evaluate(&mut data, &running)
    }
}
