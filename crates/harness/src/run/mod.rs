//! The training loop.

mod journal;
mod outcome;

use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::time::Duration;

use trainmark_nn::Ranks;

use self::journal::{Account, Initialising, OnClock};
pub(crate) use self::outcome::Goal;
use self::outcome::Reached;
pub use self::outcome::{Abort, Outcome, Progress};
use crate::preflight::Cleared;
use crate::{Benchmark, Context, Failure, Interrupt, Plan, Running, Schedule, Update};

pub(crate) type Observer<'a> = &'a mut (dyn FnMut(&Progress) + Send);

pub(crate) fn execute<B: Benchmark>(
    run: Cleared<B>,
    sink: &mut (dyn Write + Send),
    observer: Observer,
    interrupt: Interrupt,
) -> Outcome {
    let failed =
        |abort| Outcome { result: Err(abort), time_to_train: Duration::ZERO, save_error: None };
    let journal = match Initialising::begin(sink, &run) {
        Ok(journal) => journal,
        Err(error) => return failed(error.into()),
    };
    let Plan { blueprint, source, workload } = run.plan;
    let model = surviving_panics(|| Ok(B::build(blueprint, &run.context)?));
    let ranks = &run.context.ranks;
    model.as_ref().err().into_iter().for_each(|abort| ranks.fail(&abort.to_string()));
    // Even a model that could not be built gets a start and an aborted stop, so that the log says so.
    let journal = match journal.start_clock(workload.schedule) {
        Ok(journal) => journal,
        Err(abort) => return failed(abort),
    };
    let mut training = Training {
        journal,
        clock: Running { interrupt },
        schedule: workload.schedule,
        goal: run.goal,
        max_steps: run.max_steps.unwrap_or(u64::MAX),
        progress: Progress::default(),
        in_flight: None,
        observer,
    };
    let (model, ending) = match model {
        Ok(mut model) => {
            let ending =
                surviving_panics(|| training.until_the_end(&mut model, source, &run.context));
            (Some(model), ending)
        }
        Err(abort) => (None, Err(abort)),
    };
    // The other aborts come to all ranks at once.
    if let Err(abort @ (Abort::Failed(_) | Abort::Log(_))) = &ending {
        ranks.fail(&abort.to_string());
    }
    let ending = ending
        .map_err(|abort| if training.clock.is_interrupted() { Abort::Interrupted } else { abort });
    let time_to_train =
        match training.journal.stop(ending.as_ref(), training.progress.samples, &workload.files) {
            Ok(elapsed) => elapsed,
            Err(abort) => return failed(abort),
        };
    let is_sound = !matches!(ending, Err(Abort::Diverged { .. } | Abort::Failed(_)));
    let saved = model.zip(run.save).filter(|_| is_sound).map(|(model, path)| {
        save(&model, &path).map_err(|error| format!("cannot write {}: {error}", path.display()))
    });
    Outcome {
        result: ending.map(|reached| reached.quality()),
        time_to_train,
        save_error: saved.and_then(Result::err),
    }
}

/// A bug must end in `aborted` too.
fn surviving_panics<T>(work: impl FnOnce() -> Result<T, Abort>) -> Result<T, Abort> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(Abort::Failed("the trainer panicked".into())))
}

fn save(model: &impl Benchmark, path: &Path) -> Result<(), Failure> {
    if !model.params().ranks().is_first() {
        return Ok(model.params().save(path)?);
    }
    let staging =
        tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?.into_temp_path();
    model.params().save(&staging)?;
    // Temporary files are private, but weights are made to be shared.
    std::fs::set_permissions(&staging, std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
    Ok(staging.persist_noclobber(path)?)
}

struct Training<'a, 'b> {
    journal: OnClock<'a>,
    clock: Running,
    schedule: Schedule,
    goal: Option<Goal>,
    max_steps: u64,
    progress: Progress,
    /// The last update on a GPU. It is taken in once the next is queued, so that the GPU never idles.
    in_flight: Option<Update>,
    observer: Observer<'b>,
}

impl Training<'_, '_> {
    fn until_the_end<B: Benchmark>(
        &mut self,
        model: &mut B,
        source: B::Source,
        context: &Context,
    ) -> Result<Reached, Abort> {
        let mut data = B::open(source, context, &self.clock)?;
        loop {
            let due = self.schedule.next_evaluation(self.progress.steps);
            self.journal.start_block(self.progress.steps..due)?;
            while self.progress.steps < due {
                self.step(model, &mut data, context)?;
            }
            self.catch_up(&context.ranks)?;
            let (goal, steps) = (self.goal.ok_or(Abort::GeneratedInputs)?, due);
            let quality = self
                .journal
                .evaluation(steps, self.progress.loss, || model.evaluate(&mut data, &self.clock))?;
            self.journal.stop_block()?;
            self.progress.quality = Some(quality);
            (self.observer)(&self.progress);
            match goal.judge(quality) {
                Some(reached) => {
                    return Ok(context.ranks.barrier().map(|()| reached).map_err(Failure::from)?);
                }
                None if !quality.is_finite() => {
                    return Err(Abort::Diverged { what: "quality", value: quality, steps });
                }
                None if steps == self.schedule.total_steps => {
                    return Err(Abort::TargetMissed { quality, target: goal.threshold() });
                }
                None => {}
            }
        }
    }

    fn step<B: Benchmark>(
        &mut self,
        model: &mut B,
        data: &mut B::Data,
        context: &Context,
    ) -> Result<(), Abort> {
        let ranks = &context.ranks;
        // All ranks stop after the same step, so that they can still save together.
        if ranks.all_reduce([self.clock.is_interrupted().into()]).map_err(Failure::from)? != [0.0] {
            return self.catch_up(ranks).and(Err(Abort::Interrupted));
        }
        if self.progress.steps >= self.max_steps {
            return self.catch_up(ranks).and(Err(Abort::StepLimit(self.max_steps)));
        }
        let batch = B::next_batch(data)?;
        self.journal.book(Account::Data);
        let update = model.train(batch, self.progress.steps)?;
        self.catch_up(ranks)?;
        (self.in_flight, self.progress.steps) = (Some(update), self.progress.steps + 1);
        if context.backend.gpu().is_none() {
            self.catch_up(ranks)?;
        }
        (self.observer)(&self.progress);
        self.progress.elapsed = self.journal.book(Account::Training);
        Ok(())
    }

    fn catch_up(&mut self, ranks: &Ranks) -> Result<(), Abort> {
        let Some(update) = self.in_flight.take() else { return Ok(()) };
        let (loss, samples) = update.over(ranks)?;
        (self.progress.loss, self.progress.samples) = (loss, self.progress.samples + samples);
        if loss.is_finite() {
            return Ok(());
        }
        Err(Abort::Diverged { what: "loss", value: loss, steps: self.progress.steps })
    }
}
