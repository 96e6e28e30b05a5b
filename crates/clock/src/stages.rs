//! The three stages of a run.

use std::io::Write;
use std::time::{Duration, Instant};

use trainmark_mllog::{Entry, Value};

use crate::log::{Log, Status};
use crate::{CpuTime, Error, Failure, Machine, Task};

/// Waits until a device has done the work that was queued on it.
type Synchronise = Box<dyn FnMut() -> Result<(), Failure> + Send>;

/// The first stage: the model is being built, and the clock has not started.
///
/// The training data must not be touched yet.
pub struct Initialising<W: Write> {
    log: Log<W>,
    synchronise: Synchronise,
}

impl<W: Write> Initialising<W> {
    /// Begins a log in `sink`, which is usually standard output.
    pub fn begin(sink: W, task: Task) -> Result<Self, Error> {
        let name = Entry::new("submission_benchmark", task.name.as_str());
        let mut log = Log::new(sink, task);
        log.emit(Entry::mark("init_start"))?;
        log.emit(name)?;
        log.emit(Machine::detect().entry())?;
        Ok(Self { log, synchronise: Box::new(|| Ok(())) })
    }

    /// Gives the clock a way to wait for a GPU. It is called before the start, around each
    /// evaluation and before the stop, so that no queued work escapes the clock.
    #[must_use]
    pub fn synchronising_with(
        self,
        synchronise: impl FnMut() -> Result<(), Failure> + Send + 'static,
    ) -> Self {
        Self { synchronise: Box::new(synchronise), ..self }
    }

    /// Writes a record, such as the `seed` or a hyperparameter.
    pub fn record(&mut self, entry: Entry) -> Result<(), Error> {
        self.log.record_at(Instant::now(), entry)
    }

    /// Starts the clock.
    pub fn start(self) -> Result<Running<W>, Error> {
        let Self { mut log, mut synchronise } = self;
        synchronise().map_err(Error::Device)?;
        log.emit(Entry::mark("init_stop"))?;
        let cpu_time_at_start = CpuTime::so_far();
        let started = Instant::now();
        log.start_run(started)?;
        Ok(Running {
            log,
            synchronise,
            started,
            cpu_time_at_start,
            data_time: Duration::ZERO,
            evaluation_time: Duration::ZERO,
            decisive_evaluation: None,
        })
    }
}

/// The result of one evaluation.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Evaluation {
    /// The value of the task's metric.
    pub quality: f64,
    /// Whether it meets the goal, so that the clock should be stopped.
    pub meets_goal: bool,
}

/// The second stage: the clock is running.
pub struct Running<W: Write> {
    log: Log<W>,
    synchronise: Synchronise,
    started: Instant,
    cpu_time_at_start: Option<CpuTime>,
    data_time: Duration,
    evaluation_time: Duration,
    /// The first evaluation that met the goal, or else the latest.
    decisive_evaluation: Option<Evaluation>,
}

impl<W: Write> Running<W> {
    /// The time on the clock.
    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// Writes a record, such as the training loss.
    pub fn record(&mut self, entry: Entry) -> Result<(), Error> {
        self.log.record_at(Instant::now(), entry)
    }

    /// As [`record`](Self::record), with the work done so far under the task's keys for it.
    pub fn record_at_work(&mut self, entry: Entry, work: impl Into<Value>) -> Result<(), Error> {
        let entry = self.log.with_work(entry, &work.into());
        self.record(entry)
    }

    /// Calls `load`, and counts its time as waiting for data rather than as training.
    ///
    /// This is optional. It changes only how the log splits the time, and never the time itself.
    pub fn load_data<T>(&mut self, load: impl FnOnce() -> T) -> T {
        let began = Instant::now();
        let loaded = load();
        self.data_time += began.elapsed();
        loaded
    }

    /// Calls `evaluate` for the model's quality, logs that, and compares it with the goal.
    ///
    /// `work` is how much training came before, in the task's unit, such as samples or epochs.
    pub fn evaluate(
        &mut self,
        work: impl Into<Value>,
        evaluate: impl FnOnce() -> Result<f64, Failure>,
    ) -> Result<Evaluation, Error> {
        let work = work.into();
        (self.synchronise)().map_err(Error::Device)?;
        let began = Instant::now();
        self.emit_at_work(Entry::mark("eval_start"), &work)?;
        let measured = self.measure(evaluate);
        if let Ok(quality) = measured {
            let entry = Entry::with_owned_key(self.log.task.quality_key.clone(), quality);
            self.emit_at_work(entry, &work)?;
        }
        self.emit_at_work(Entry::mark("eval_stop"), &work)?;
        self.evaluation_time += began.elapsed();

        let quality = measured?;
        let evaluation = Evaluation { quality, meets_goal: self.log.task.goal.is_met_by(quality) };
        if !self.decisive_evaluation.is_some_and(|earlier| earlier.meets_goal) {
            self.decisive_evaluation = Some(evaluation);
        }
        Ok(evaluation)
    }

    fn measure(&mut self, evaluate: impl FnOnce() -> Result<f64, Failure>) -> Result<f64, Error> {
        let quality = evaluate().map_err(Error::Evaluation)?;
        (self.synchronise)().map_err(Error::Device)?;
        Ok(quality)
    }

    fn emit_at_work(&mut self, entry: Entry, work: &Value) -> Result<(), Error> {
        let entry = self.log.with_work(entry, work);
        Ok(self.log.emit(entry)?)
    }

    /// Stops the clock and ends the log. It is an error if no evaluation has met the goal.
    pub fn stop(self) -> Result<Success, Error> {
        self.freeze().finish()
    }

    /// Stops the clock but leaves the log open, for statistics that take time to gather or for a
    /// reason to abort.
    pub fn freeze(mut self) -> Stopped<W> {
        let device_failure = (self.synchronise)().err();
        let stopped = Instant::now();
        Stopped {
            log: self.log,
            stopped,
            time: stopped - self.started,
            cpu_time: self.cpu_time_at_start.and_then(CpuTime::elapsed),
            data_time: self.data_time,
            evaluation_time: self.evaluation_time,
            decisive_evaluation: self.decisive_evaluation,
            device_failure,
        }
    }
}

/// A run that reached its goal.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Success {
    /// That of the first evaluation that met the goal.
    pub quality: f64,
    /// From the start of the clock to its stop.
    pub time_to_train: Duration,
}

/// The last stage: the time is fixed, and the log is not yet ended.
///
/// Its records carry the time of the stop, so that `run_stop` is both prompt and the last record.
#[must_use = "call `finish` or `abort`"]
pub struct Stopped<W: Write> {
    log: Log<W>,
    stopped: Instant,
    time: Duration,
    cpu_time: Option<CpuTime>,
    data_time: Duration,
    evaluation_time: Duration,
    decisive_evaluation: Option<Evaluation>,
    /// Why the device could not be waited for. Its last work may then have failed.
    device_failure: Option<Failure>,
}

impl<W: Write> Stopped<W> {
    /// The time on the clock.
    pub fn time(&self) -> Duration {
        self.time
    }

    /// Writes a record, such as the throughput.
    pub fn record(&mut self, entry: Entry) -> Result<(), Error> {
        self.log.record_at(self.stopped, entry)
    }

    /// Ends the log with `success` if an evaluation met the goal. Otherwise it ends the log with
    /// `aborted`, and returns the reason as an error.
    pub fn finish(mut self) -> Result<Success, Error> {
        match self.outcome() {
            Ok(success) => {
                self.end_log(Status::Success)?;
                Ok(success)
            }
            Err(error) => {
                self.end_log(Status::Aborted { reason: &error.to_string() })?;
                Err(error)
            }
        }
    }

    /// Ends the log with `aborted`, whatever the evaluations were.
    pub fn abort(mut self, reason: &str) -> Result<(), Error> {
        self.end_log(Status::Aborted { reason })
    }

    fn outcome(&mut self) -> Result<Success, Error> {
        if let Some(failure) = self.device_failure.take() {
            return Err(Error::Device(failure));
        }
        let Evaluation { quality, meets_goal } =
            self.decisive_evaluation.ok_or(Error::NeverEvaluated)?;
        if !meets_goal {
            return Err(Error::TargetMissed { quality, goal: self.log.task.goal });
        }
        Ok(Success { quality, time_to_train: self.time })
    }

    fn end_log(&mut self, status: Status) -> Result<(), Error> {
        let training_time = self.time.saturating_sub(self.data_time + self.evaluation_time);
        let seconds = Value::object([
            ("data", self.data_time.as_secs_f64().into()),
            ("training", training_time.as_secs_f64().into()),
            ("evaluation", self.evaluation_time.as_secs_f64().into()),
        ]);
        if let Some(cpu_time) = self.cpu_time {
            self.record(cpu_time.entry())?;
        }
        self.record(Entry::new("trainmark_seconds", seconds))?;
        Ok(self.log.stop_run(self.stopped, status)?)
    }
}
