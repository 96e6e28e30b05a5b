//! Times an ordinary candle-nn model to its target on handwritten digits.
//!
//! The model, the optimiser and the loop are plain candle-nn. Only the run clock is trainmark's.

mod digits;

use std::env;
use std::path::Path;

use candle_core::{D, DType, Device, Tensor};
use candle_nn::{Activation, AdamW, Module, Optimizer, Sequential, VarBuilder, VarMap};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use trainmark_clock::{Entry, Initialising, Task};

use crate::digits::{CLASSES, Digits, PIXELS};

type Failure = Box<dyn std::error::Error + Send + Sync>;

const DATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/digits.csv");
const WIDTH: usize = 128;
const BATCH_SIZE: usize = 32;
const LEARNING_RATE: f64 = 3e-3;
const MAX_EPOCHS: usize = 200;

fn main() -> Result<(), Failure> {
    // `trainmark trials` gives each run its seed in this variable.
    let seed: u64 = match env::var("SEED") {
        Ok(text) => text.parse()?,
        Err(_) => rand::random(),
    };
    let mut rng = StdRng::seed_from_u64(seed);

    let task = Task::defined_by(include_str!("../digits.toml"))?;
    let mut setup = Initialising::begin(std::io::stdout(), task)?;
    setup.record(Entry::new("seed", seed))?;
    setup.record(Entry::new("global_batch_size", BATCH_SIZE))?;
    setup.record(Entry::new("opt_base_learning_rate", LEARNING_RATE))?;

    // Building the model is off the clock.
    let variables = VarMap::new();
    let model = build_model(&variables)?;
    initialise(&variables, &mut rng)?;
    let mut optimiser = AdamW::new_lr(variables.all_vars(), LEARNING_RATE)?;

    // Reading the data, training and evaluation are on it.
    let mut clock = setup.start()?;
    let data = clock.load_data(|| digits::read(Path::new(DATA)))?;
    let mut order: Vec<u32> = (0..data.training.labels.elem_count() as u32).collect();
    for epoch in 1..=MAX_EPOCHS {
        order.shuffle(&mut rng);
        for batch in order.chunks(BATCH_SIZE) {
            let batch = Tensor::new(batch, &Device::Cpu)?;
            let logits = model.forward(&data.training.images.index_select(&batch, 0)?)?;
            let labels = data.training.labels.index_select(&batch, 0)?;
            optimiser.backward_step(&candle_nn::loss::cross_entropy(&logits, &labels)?)?;
        }
        let samples = epoch * order.len();
        if clock.evaluate(samples, || accuracy(&model, &data.held_out))?.meets_goal {
            break;
        }
    }
    // This is an error, and the log says `aborted`, unless an evaluation met the target.
    clock.stop()?;
    Ok(())
}

fn build_model(variables: &VarMap) -> candle_core::Result<Sequential> {
    let builder = VarBuilder::from_varmap(variables, DType::F32, &Device::Cpu);
    Ok(candle_nn::seq()
        .add(candle_nn::linear(PIXELS, WIDTH, builder.pp("hidden"))?)
        .add(Activation::Relu)
        .add(candle_nn::linear(WIDTH, CLASSES, builder.pp("output"))?))
}

/// Draws the weights again, since candle's generator on the CPU cannot be seeded.
fn initialise(variables: &VarMap, rng: &mut StdRng) -> Result<(), Failure> {
    let variables = variables.data().lock().map_err(|error| error.to_string())?;
    let mut by_name: Vec<_> = variables.iter().collect();
    by_name.sort_by_key(|(name, _)| *name);
    for (_, variable) in by_name {
        let bound = (variable.dim(D::Minus1)? as f32).sqrt().recip();
        let values = (0..variable.elem_count()).map(|_| rng.random_range(-bound..bound)).collect();
        variable.set(&Tensor::from_vec(values, variable.shape(), &Device::Cpu)?)?;
    }
    Ok(())
}

fn accuracy(model: &Sequential, digits: &Digits) -> Result<f64, Failure> {
    let predicted = model.forward(&digits.images)?.argmax(D::Minus1)?;
    Ok(predicted.eq(&digits.labels)?.to_dtype(DType::F64)?.mean_all()?.to_scalar()?)
}
