//! Takes settings from the variables of NVIDIA's `config_*.sh`.

use trainmark_harness::{NvidiaVariables, Refusal};

/// The ways in which NVIDIA splits one copy of the model over several GPUs.
const PARALLELISMS: [&str; 3] =
    ["TENSOR_MODEL_PARALLEL", "PIPELINE_MODEL_PARALLEL", "CONTEXT_PARALLEL"];

/// The sequences between two evaluations that the rules ask for.
const EVALUATION_INTERVAL: f64 = 12288.0;

/// The end rate that the rules ask for, as a share of the base rate.
const END_RATE_SHARE: f64 = 0.1;

pub fn read_variables(variables: &mut NvidiaVariables) -> Result<(), Refusal> {
    if let Some(size) = variables.text("MODEL_SIZE")
        && size != "8b"
    {
        let cause = format!("MODEL_SIZE is {size}, but the benchmark is the 8b model");
        return Err(Refusal::bad_setting(cause, "source a configuration of llama31_8b"));
    }
    let batch_size = read_batch(variables)?;
    variables.copy(&[
        ("MICRO_BATCH_SIZE", "micro_batch_size"),
        ("LR", "learning_rate"),
        ("WARMUP_STEPS", "warmup_steps"),
        ("MAX_STEPS", "training_steps"),
        ("OPT_LR_DECAY_STEPS", "decay_end_step"),
        ("VAL_SAMPLES", "eval_samples"),
        ("TARGET_LOG_PPL", "target"),
        ("OVERWRITTEN_NUM_LAYERS", "layers"),
    ])?;
    read_end_rate(variables)?;
    read_evaluation_interval(variables, batch_size)?;
    for precision in ["FP8", "FP4"] {
        variables.pass_over_unless(precision, "False");
    }
    Ok(())
}

/// Sets the global batch, and returns it. `MINIBS` is the batch of one copy of the model.
fn read_batch(variables: &mut NvidiaVariables) -> Result<Option<f64>, Refusal> {
    let Some(per_copy) = variables.count("MINIBS")? else { return Ok(None) };
    let mut gpus_per_copy = 1.0;
    for name in PARALLELISMS {
        gpus_per_copy *= f64::from(variables.count(name)?.unwrap_or(1));
    }
    let gpus = variables.cluster()?.ranks() as f64;
    let copies = gpus / gpus_per_copy;
    if copies.fract() != 0.0 {
        let cause = format!("{gpus} GPUs do not split into copies of the model on {gpus_per_copy}");
        return Err(Refusal::bad_setting(cause, format!("check {}", PARALLELISMS.join(", "))));
    }
    let batch_size = f64::from(per_copy) * copies;
    variables.set("batch_size", batch_size, "MINIBS");
    if gpus_per_copy > 1.0 {
        variables.note(format!(
            "NVIDIA splits the model over {gpus_per_copy} GPUs; here each GPU runs all of it, on \
             its share of the same {batch_size} sequences"
        ));
    }
    if batch_size < gpus {
        variables.note(format!("only {batch_size} of the {gpus} GPUs get a sequence"));
    }
    Ok(Some(batch_size))
}

fn read_end_rate(variables: &mut NvidiaVariables) -> Result<(), Refusal> {
    const ROUNDING: f64 = 1e-6;
    let Some(end_rate) = variables.number("MIN_LR")? else { return Ok(()) };
    match variables.number("LR")? {
        Some(rate) if (end_rate / rate - END_RATE_SHARE).abs() < ROUNDING => {}
        Some(rate) => variables.set("end_rate_share", end_rate / rate, "MIN_LR"),
        None => variables.pass_over(&["MIN_LR"]),
    }
    Ok(())
}

/// `VAL_CHECK_INTERVAL` counts updates.
fn read_evaluation_interval(
    variables: &mut NvidiaVariables,
    batch_size: Option<f64>,
) -> Result<(), Refusal> {
    const NAME: &str = "VAL_CHECK_INTERVAL";
    let Some(steps) = variables.count(NAME)?.map(f64::from) else { return Ok(()) };
    match batch_size {
        Some(batch_size) if steps == (EVALUATION_INTERVAL / batch_size).ceil() => {}
        Some(batch_size) => variables.set("eval_every_samples", steps * batch_size, NAME),
        None => variables.pass_over(&[NAME]),
    }
    Ok(())
}
