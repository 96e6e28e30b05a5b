//! A benchmark that the harness has never heard of: a candle-nn model, under a later round's name.
//!
//! The model is a stand-in that fits one number. It tests the harness's log, and is no Llama.

use std::fs::File;
use std::path::Path;

use candle_nn::{Init, Optimizer, SGD, VarMap};
use serde::{Deserialize, Serialize};
use trainmark_compliance::{Official, check_log};
use trainmark_harness::*;
use trainmark_mllog::Log;
use trainmark_nn::{DType, Device, Tensor};
use trainmark_rules::Division;

const PRESET: &str = "
    batch_size = 32
    weight_decay = 0.1
    [preset]
    kind = 'reference'
    ruleset = '5.1'
";

#[derive(Clone, Deserialize, Serialize)]
struct Settings {
    batch_size: u64,
    weight_decay: f64,
}

impl Config for Settings {
    fn validate(&self) -> Result<(), Invalid> {
        Ok(())
    }
}

struct StandIn {
    variables: VarMap,
    weight: Tensor,
    optimiser: SGD,
    batch_size: u64,
}

impl Benchmark for StandIn {
    const NAME: &str = "llama31_8b";
    const PRESETS: &[(&str, &str)] = &[("any-name", PRESET)];
    const TUNABLE: &[&str] = &["batch_size"];

    type Config = Settings;
    type Blueprint = u64;
    type Source = ();
    type Data = ();
    type Batch = ();

    fn plan(settings: &Settings, _: Option<&Path>, _: &Context) -> Result<Plan<Self>, Refusal> {
        let schedule = Schedule {
            unit: ProgressUnit::Samples,
            batch_size: settings.batch_size,
            steps_per_epoch: 1_200_000,
            total_steps: 1_200_000,
            first_evaluation: 64,
            evaluation_interval: 64,
        };
        let mut workload = Workload::new(schedule, 1_200_000 * settings.batch_size, 1024);
        workload.hyperparameters = vec![
            ("max_steps", 1_200_000.into()),
            ("max_sequence_length", 8192.into()),
            ("opt_name", "adamw".into()),
            ("opt_base_learning_rate", 1e-3.into()),
            ("opt_end_learning_rate", 1e-4.into()),
            ("opt_adamw_beta_1", 0.9.into()),
            ("opt_adamw_beta_2", 0.95.into()),
            ("opt_adamw_epsilon", 1e-5.into()),
            ("opt_adamw_weight_decay", settings.weight_decay.into()),
            ("opt_gradient_clip_norm", 1.0.into()),
            ("opt_learning_rate_warmup_steps", 100.into()),
            ("opt_learning_rate_decay_steps", 1_199_900.into()),
            ("opt_learning_rate_decay_schedule", "cosine with linear warmup".into()),
        ];
        Ok(Plan { blueprint: settings.batch_size, source: (), workload })
    }

    fn build(batch_size: u64, _: &Context) -> Result<Self, Failure> {
        let variables = VarMap::new();
        let weight = variables.get((), "weight", Init::Const(4.0), DType::F64, &Device::Cpu)?;
        let optimiser = SGD::new(variables.all_vars(), 0.05)?;
        Ok(Self { variables, weight, optimiser, batch_size })
    }

    fn open((): (), _: &Context, _: &Running) -> Result<(), Failure> {
        Ok(())
    }

    fn next_batch((): &mut ()) -> Result<(), Failure> {
        Ok(())
    }

    fn train(&mut self, (): (), _: u64) -> Result<Update, Failure> {
        let loss = self.weight.sqr()?;
        self.optimiser.backward_step(&loss)?;
        Ok(Update { loss: loss.to_scalar::<f64>()?.into(), samples: self.batch_size })
    }

    fn evaluate(&mut self, (): &mut (), _: &Running) -> Result<f64, Failure> {
        Ok(self.weight.sqr()?.to_scalar()?)
    }

    fn save(&self, path: &Path) -> Result<(), Failure> {
        Ok(self.variables.save(path)?)
    }
}

fn request_in(folder: &Path) -> Request {
    let mut request = Request::default();
    request.data = Some(folder.to_owned());
    request
}

#[test]
fn its_log_passes_the_closed_division_of_the_round_that_its_preset_names() {
    let folder = tempfile::tempdir().unwrap();
    let mut request = request_in(folder.path());
    request.save = Some(folder.path().join("weights.safetensors"));
    let job = Entry::of::<StandIn>().preflight(&request).unwrap();
    let briefing = job.briefing().clone();
    assert_eq!(briefing.ruleset.name, "5.1.0");
    assert_eq!(briefing.division, Division::Closed);
    assert_eq!(briefing.target, 3.3);

    let path = folder.path().join("log");
    let outcome = job.run(&mut File::create(&path).unwrap(), &mut |_| {}, Interrupt::default());
    // The loss is 16 · 0.81ᵏ after k updates, which is first below 3.3 at the fourth evaluation.
    assert!((outcome.result.unwrap() - 16.0 * 0.81_f64.powi(8)).abs() < 1e-9);
    assert_eq!(outcome.save_error, None);
    assert!(folder.path().join("weights.safetensors").is_file());
    let report = check_log(&mut Log::open(&path).unwrap(), briefing.ruleset).unwrap();
    assert_eq!(report.official, Official::Pass, "{:?}", report.findings);
}

#[test]
fn a_change_of_a_fixed_value_moves_it_to_the_open_division() {
    let folder = tempfile::tempdir().unwrap();
    for (setting, division) in
        [("batch_size=64", Division::Closed), ("weight_decay=0.2", Division::Open)]
    {
        let mut request = request_in(folder.path());
        request.settings = vec![setting.to_owned()];
        let job = Entry::of::<StandIn>().preflight(&request).unwrap();
        assert_eq!(job.briefing().division, division, "{setting}");
    }
}
