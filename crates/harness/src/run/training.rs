//! The training loop, on the running clock.

use std::io::Write;

use trainmark_clock::{Entry, Evaluation, Task, Value};

use super::outcome::{Abort, Observer, Progress, from_clock};
use crate::benchmark::{Benchmark, Update};
use crate::context::{Context, Running};
use crate::refusal::Failure;
use crate::schedule::Schedule;

/// The metadata entry in which recent rounds count their work.
const SAMPLES_KEY: &str = "samples_count";

/// What decides when a run evaluates and when it ends.
pub(super) struct Course {
    pub task: Task,
    pub schedule: Schedule,
    pub max_steps: Option<u64>,
    pub has_generated_inputs: bool,
}

pub(super) struct Training<'a, W: Write> {
    pub clock: trainmark_clock::Running<W>,
    pub running: Running,
    pub progress: Progress,
    course: Course,
    context: &'a Context,
    observer: Observer<'a>,
    /// The latest update on a GPU. Its loss is read once the next update is queued, so that the
    /// GPU never waits for the host.
    unread_update: Option<Update>,
    /// The first epoch of the open block. A block is the training up to an evaluation, with that.
    open_block: Option<u64>,
}

impl<'a, W: Write> Training<'a, W> {
    pub fn new(
        clock: trainmark_clock::Running<W>,
        running: Running,
        course: Course,
        context: &'a Context,
        observer: Observer<'a>,
    ) -> Self {
        Self {
            clock,
            running,
            progress: Progress::default(),
            course,
            context,
            observer,
            unread_update: None,
            open_block: None,
        }
    }

    /// Returns `Ok` once an evaluation has met the goal.
    pub fn train_to_goal<B: Benchmark>(
        &mut self,
        model: &mut B,
        source: B::Source,
    ) -> Result<(), Abort> {
        let mut data = self.clock.load_data(|| B::open(source, self.context, &self.running))?;
        loop {
            let evaluation = self.train_block(model, &mut data)?;
            let Evaluation { quality, meets_goal, .. } = evaluation;
            let steps = self.progress.steps;
            if meets_goal {
                // The run is a success only if no rank has failed on the way.
                self.context.ranks.barrier().map_err(Failure::from)?;
                return Ok(());
            }
            if !quality.is_finite() {
                return Err(Abort::Diverged { what: "quality", value: quality, steps });
            }
            if steps == self.course.schedule.total_steps {
                let target = self.course.task.goal().threshold();
                return Err(Abort::TargetMissed { quality, target });
            }
        }
    }

    fn train_block<B: Benchmark>(
        &mut self,
        model: &mut B,
        data: &mut B::Data,
    ) -> Result<Evaluation, Abort> {
        let last_step = self.course.schedule.next_evaluation(self.progress.steps);
        self.start_block(last_step)?;
        while self.progress.steps < last_step {
            self.stop_if_asked()?;
            self.update(model, data)?;
        }
        self.read_loss()?;
        if self.course.has_generated_inputs {
            return Err(Abort::GeneratedInputs);
        }

        let work = self.work();
        let loss = Entry::new("train_loss", self.progress.loss);
        self.clock.record_at_work(loss, work.clone()).map_err(from_clock)?;
        let evaluate = || model.evaluate(data, &self.running);
        let evaluation = self.clock.evaluate(work, evaluate).map_err(from_clock)?;
        self.stop_block()?;
        self.progress.quality = Some(evaluation.quality);
        self.report_progress();
        Ok(evaluation)
    }

    /// All ranks stop after the same update, so that they can still save their weights together.
    fn stop_if_asked(&mut self) -> Result<(), Abort> {
        let own_vote = f64::from(self.running.is_interrupted());
        let [interrupted_ranks] =
            self.context.ranks.all_reduce([own_vote]).map_err(Failure::from)?;
        if interrupted_ranks > 0.0 {
            self.read_loss()?;
            return Err(Abort::Interrupted);
        }
        if let Some(max_steps) = self.course.max_steps
            && self.progress.steps >= max_steps
        {
            self.read_loss()?;
            return Err(Abort::StepLimit(max_steps));
        }
        Ok(())
    }

    fn update<B: Benchmark>(&mut self, model: &mut B, data: &mut B::Data) -> Result<(), Abort> {
        let batch = self.clock.load_data(|| B::next_batch(data))?;
        let update = model.train(batch, self.progress.steps)?;
        // This reads the loss of the update before, if that is still unread.
        self.read_loss()?;
        self.unread_update = Some(update);
        self.progress.steps += 1;
        if self.context.backend.gpu().is_none() {
            self.read_loss()?;
        }
        self.report_progress();
        Ok(())
    }

    /// Adds the unread update to the progress, and aborts if its loss is not finite.
    fn read_loss(&mut self) -> Result<(), Abort> {
        let Some(update) = self.unread_update.take() else { return Ok(()) };
        let totals = update.all_reduce(&self.context.ranks)?;
        self.progress.loss = totals.loss;
        self.progress.samples += totals.samples;
        if !totals.loss.is_finite() {
            let steps = self.progress.steps;
            return Err(Abort::Diverged { what: "loss", value: totals.loss, steps });
        }
        Ok(())
    }

    fn report_progress(&mut self) {
        self.progress.elapsed = self.clock.elapsed();
        (self.observer)(&self.progress);
    }

    /// The work done so far, in the unit that the ruleset reads.
    fn work(&self) -> Value {
        let Course { task, schedule, .. } = &self.course;
        if task.counts_work_in(SAMPLES_KEY) {
            schedule.samples(self.progress.steps).into()
        } else {
            schedule.work(self.progress.steps)
        }
    }

    fn start_block(&mut self, last_step: u64) -> Result<(), Abort> {
        let schedule = self.course.schedule;
        let first_epoch = 1 + self.progress.steps / schedule.steps_per_epoch;
        let epochs = schedule.epochs(last_step - self.progress.steps);
        self.open_block = Some(first_epoch);
        let entry = Entry::mark("block_start").with("first_epoch_num", first_epoch);
        self.record_block(entry.with("epoch_count", epochs))
    }

    /// Does nothing if no block is open.
    pub fn stop_block(&mut self) -> Result<(), Abort> {
        let Some(first_epoch) = self.open_block.take() else { return Ok(()) };
        self.record_block(Entry::mark("block_stop").with("first_epoch_num", first_epoch))
    }

    fn record_block(&mut self, mut entry: Entry) -> Result<(), Abort> {
        if self.course.task.counts_work_in(SAMPLES_KEY) {
            entry = entry.with(SAMPLES_KEY, self.work());
        }
        self.clock.record(entry).map_err(from_clock)
    }
}
