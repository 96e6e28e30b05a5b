//! The `trainmark` command line, with a stand-in for Llama's model.
//!
//! The harness, the presets, the plan and so the whole log are the real ones. Only the weights are
//! missing: an evaluation reads its answer off a curve. Each log says that it is not a result.

use std::path::Path;

use trainmark_harness::{Benchmark, Context, Entry, Failure, Plan, Refusal, Running, Update};
use trainmark_llama::Llama;

struct StandIn {
    batch_size: u64,
    samples: u64,
    /// The samples after which the curve meets the target.
    needed: u64,
}

impl Benchmark for StandIn {
    const NAME: &str = Llama::NAME;
    const PRESETS: &[(&str, &str)] = Llama::PRESETS;
    const OTHER_ROUNDS: &[&str] = Llama::OTHER_ROUNDS;
    const TUNABLE: &[&str] = Llama::TUNABLE;

    type Config = <Llama as Benchmark>::Config;
    /// The batch size.
    type Blueprint = u64;
    type Source = ();
    type Data = ();
    type Batch = ();

    fn plan(
        config: &Self::Config,
        data: Option<&Path>,
        context: &Context,
    ) -> Result<Plan<Self>, Refusal> {
        let mut workload = Llama::plan(config, data, context)?.workload;
        workload.memory_bytes = 0.0;
        workload.irregularities = vec!["a stand-in took the place of the model".to_owned()];
        Ok(Plan { blueprint: workload.schedule.batch_size, source: (), workload })
    }

    /// The reference needs from 172,032 to 196,608 sequences at a batch size of 32.
    fn build(batch_size: u64, context: &Context) -> Result<Self, Failure> {
        let needed = 170_000 + context.seed.named("curve").below(25_000) as u64;
        Ok(Self { batch_size, samples: 0, needed })
    }

    fn open((): (), _: &Context, _: &Running) -> Result<(), Failure> {
        Ok(())
    }

    fn next_batch((): &mut ()) -> Result<(), Failure> {
        Ok(())
    }

    fn train(&mut self, (): (), _: u64) -> Result<Update, Failure> {
        // Logs count in milliseconds, so a run must take some.
        std::thread::sleep(std::time::Duration::from_micros(10));
        self.samples += self.batch_size;
        Ok(Update { loss: self.log_perplexity().into(), samples: self.batch_size })
    }

    fn evaluate(&mut self, (): &mut (), _: &Running) -> Result<f64, Failure> {
        Ok(self.log_perplexity())
    }
}

impl StandIn {
    fn log_perplexity(&self) -> f64 {
        3.3 * (self.needed as f64 / self.samples as f64).powf(0.15)
    }
}

fn main() -> std::process::ExitCode {
    trainmark::main_with(&[Entry::of::<StandIn>()])
}
