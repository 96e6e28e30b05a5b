//! The run's life cycle, as a log. A stage's records can only be written in that stage.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use trainmark_mllog::{Clock, Emitter, Entry, Value};
use trainmark_nn::{Backend, Ranks};

use super::outcome::{Abort, Reached};
use crate::preflight::{Cleared, memory};
use crate::{Benchmark, Failure, ProgressUnit, Schedule, data};

type Log<'a> = Emitter<&'a mut (dyn Write + Send)>;

/// The model is being built.
pub(super) struct Initialising<'a> {
    log: Log<'a>,
    backend: Backend,
    ranks: Ranks,
}

impl<'a> Initialising<'a> {
    pub fn begin<B: Benchmark>(
        sink: &'a mut (dyn Write + Send),
        run: &Cleared<B>,
    ) -> io::Result<Self> {
        let mut log = Emitter::new(sink, Clock::anchor_now());
        let (briefing, workload, common) = (&run.briefing, &run.plan.workload, &run.common);
        let (ranks, own_reason) =
            (run.context.ranks.clone(), data::drop_from_page_cache(&workload.files).err());
        // If a rank has failed, the first step will say so.
        let reasons =
            ranks.all_gather(own_reason.unwrap_or_default().as_bytes()).unwrap_or_default();
        let cache_clear = match reasons.iter().find(|reason| !reason.is_empty()) {
            None => Entry::new("cache_clear", !reasons.is_empty()),
            Some(reason) => {
                Entry::new("cache_clear", false).with("reason", &*String::from_utf8_lossy(reason))
            }
        };
        let host = || format!("{}-{}-threads", std::env::consts::ARCH, briefing.threads);
        let build = Value::object([
            ("version", env!("CARGO_PKG_VERSION").into()),
            ("profile", (if cfg!(debug_assertions) { "debug" } else { "release" }).into()),
            ("target", format!("{}-{}", std::env::consts::ARCH, std::env::consts::OS).into()),
            ("kernels", briefing.kernels.clone().into()),
            ("threads", briefing.threads.into()),
            ("ranks", briefing.ranks.into()),
        ]);
        let entries = [
            cache_clear,
            Entry::mark("init_start"),
            Entry::new("submission_benchmark", B::NAME),
            Entry::new("submission_org", common.submission_org.as_deref().unwrap_or("unnamed")),
            Entry::new(
                "submission_platform",
                common.submission_platform.clone().unwrap_or_else(host),
            ),
            Entry::new("submission_division", briefing.division.name()),
            Entry::new(
                "submission_status",
                common.submission_status.as_deref().unwrap_or("onprem"),
            ),
            Entry::new("trainmark_preset", &*briefing.preset),
            Entry::new("trainmark_ruleset", briefing.ruleset.name),
            Entry::new("trainmark_build", build).with("format_version", 1),
            Entry::new("trainmark_config", &*briefing.settings).with("target", briefing.target),
            Entry::new("seed", briefing.seed),
            Entry::new("global_batch_size", workload.schedule.batch_size),
            Entry::new("gradient_accumulation_steps", workload.accumulation_steps),
            Entry::new("eval_samples", workload.eval_samples),
        ];
        let set_size = (workload.schedule.unit != ProgressUnit::Samples)
            .then(|| Entry::new("train_samples", workload.train_samples));
        let hyperparameters =
            workload.hyperparameters.iter().map(|(key, value)| Entry::new(key, value.clone()));
        let irregularities =
            run.irregularities.iter().map(|text| Entry::new("trainmark_irregularity", &**text));
        entries
            .into_iter()
            .chain(set_size)
            .chain(hyperparameters)
            .chain(workload.initialised.iter().map(|&name| {
                Entry::new("weights_initialization", Value::Null).with("tensor", name)
            }))
            .chain(irregularities)
            .try_for_each(|entry| log.emit(entry))?;
        Ok(Self { log, backend: run.context.backend.clone(), ranks })
    }

    pub fn start_clock(mut self, schedule: Schedule) -> Result<OnClock<'a>, Abort> {
        self.backend.synchronise().map_err(Failure::from)?;
        // No rank opens its data before the second meeting, so none does before the clock starts.
        // If one has failed, the first step will say so.
        let _ = self.ranks.barrier();
        self.log.emit(Entry::mark("init_stop"))?;
        let started = Instant::now();
        self.log.emit_at(started, Entry::mark("run_start"))?;
        let _ = self.ranks.barrier();
        let Self { log, backend, .. } = self;
        Ok(OnClock {
            log,
            backend,
            schedule,
            started,
            lap: started,
            accounts: Default::default(),
            block: None,
        })
    }
}

#[derive(Clone, Copy)]
pub(super) enum Account {
    Data,
    Training,
    Evaluation,
}

/// The clock is running.
pub(super) struct OnClock<'a> {
    log: Log<'a>,
    backend: Backend,
    schedule: Schedule,
    started: Instant,
    lap: Instant,
    accounts: [Duration; 3],
    /// The first epoch of the block that is open.
    block: Option<u64>,
}

impl OnClock<'_> {
    /// Books the time since the last booking, so that the accounts sum to the run. Returns their sum.
    pub fn book(&mut self, account: Account) -> Duration {
        let now = Instant::now();
        self.accounts[account as usize] += now - std::mem::replace(&mut self.lap, now);
        now - self.started
    }

    /// A block is the training between two evaluations.
    pub fn start_block(&mut self, steps: std::ops::Range<u64>) -> io::Result<()> {
        let first = *self.block.insert(1 + steps.start / self.schedule.steps_per_epoch);
        let count = self.schedule.epochs(steps.end - steps.start);
        self.log.emit(
            Entry::mark("block_start").with("first_epoch_num", first).with("epoch_count", count),
        )
    }

    pub fn stop_block(&mut self) -> io::Result<()> {
        self.block.take().map_or(Ok(()), |first| {
            self.log.emit(Entry::mark("block_stop").with("first_epoch_num", first))
        })
    }

    pub fn evaluation(
        &mut self,
        steps: u64,
        loss: f64,
        evaluate: impl FnOnce() -> Result<f64, Failure>,
    ) -> Result<f64, Abort> {
        self.backend.synchronise().map_err(Failure::from)?;
        self.book(Account::Training);
        let progress = self.schedule.progress(steps);
        self.log.emit(Entry::new("train_loss", loss).with("epoch_num", progress.clone()))?;
        self.log.emit(Entry::mark("eval_start").with("epoch_num", progress.clone()))?;
        let quality = evaluate();
        if let Ok(quality) = quality {
            self.log
                .emit(Entry::new("eval_accuracy", quality).with("epoch_num", progress.clone()))?;
        }
        self.log.emit(Entry::mark("eval_stop").with("epoch_num", progress))?;
        self.book(Account::Evaluation);
        Ok(quality?)
    }

    /// The statistics carry the stop's own time, so that `run_stop` is both prompt and the last record.
    pub fn stop(
        mut self,
        ending: Result<&Reached, &Abort>,
        samples: u64,
        files: &[PathBuf],
    ) -> Result<Duration, Abort> {
        self.stop_block()?;
        let synchronised = self.backend.synchronise();
        let elapsed = self.book(Account::Training);
        let [data, training, evaluation] =
            self.accounts.map(|account| Value::from(account.as_secs_f64()));
        let stop = match (ending, &synchronised) {
            (Ok(_), Ok(())) => Entry::mark("run_stop").with("status", "success"),
            (Err(abort), _) => {
                Entry::mark("run_stop").with("status", "aborted").with("reason", abort.to_string())
            }
            (_, Err(error)) => {
                Entry::mark("run_stop").with("status", "aborted").with("reason", error.to_string())
            }
        };
        let entries = [
            Entry::new(
                "trainmark_seconds",
                Value::object([("data", data), ("training", training), ("evaluation", evaluation)]),
            ),
            Entry::new("throughput", samples as f64 / elapsed.as_secs_f64())
                .with("unit", "samples/s"),
            Entry::new("peak_memory_bytes", memory::peak_bytes().map_or(Value::Null, Value::from)),
            Entry::new("trainmark_data", data::fingerprint(files).map_or(Value::Null, Value::from)),
            stop,
        ];
        let trained_on = (self.schedule.unit == ProgressUnit::Samples)
            .then(|| Entry::new("train_samples", samples));
        let on_gpu = self.backend.gpu().and_then(|gpu| gpu.peak_bytes().ok());
        trained_on
            .into_iter()
            .chain(on_gpu.map(|bytes| Entry::new("peak_gpu_memory_bytes", bytes)))
            .chain(entries)
            .try_for_each(|entry| self.log.emit_at(self.lap, entry))?;
        Ok(synchronised.map(|()| elapsed).map_err(Failure::from)?)
    }
}
