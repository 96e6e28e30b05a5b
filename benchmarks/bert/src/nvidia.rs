//! Takes settings from the variables of NVIDIA's `config_*.sh`.

use trainmark_harness::{NvidiaVariables, Refusal};

/// The micro-batches of one GPU's batch when `GRADIENT_STEPS` is not set.
const DEFAULT_GRADIENT_STEPS: u32 = 2;

/// The flag with which each row of a batch holds several examples.
const PACKING_FLAG: &str = "--packed_samples";

/// How the flags in `EXTRA_PARAMS` start that choose kernels, precision or communication.
const IMPLEMENTATION_FLAGS: &[&str] = &[
    "--allreduce",
    "--cache_eval_data",
    "--cuda_graph",
    "--dense_seq_output",
    "--distributed_lamb",
    "--dwu",
    "--enable_fuse",
    "--enable_stream",
    "--exchange_padding",
    "--fp16",
    "--fused_",
    "--log_freq",
    "--pad",
    "--skip_checkpoint",
    "--unpad",
    "--use_cuda_graph",
    "--use_ddp",
    "--use_transformer_engine",
    PACKING_FLAG,
];

pub fn read_variables(variables: &mut NvidiaVariables) -> Result<(), Refusal> {
    if let Some(phase) = variables.text("PHASE")
        && phase != "2"
    {
        let cause = format!("PHASE is {phase}, but the benchmark is phase 2");
        return Err(Refusal::bad_setting(cause, "source a configuration of the benchmark"));
    }
    variables.default_to("BATCHSIZE", "10");
    variables.default_to("LR", "4e-3");
    read_batch(variables)?;
    variables.copy(&[
        ("LR", "learning_rate"),
        ("MAX_STEPS", "training_steps"),
        ("WARMUP_STEPS", "warmup_steps"),
        ("START_WARMUP_STEP", "start_warmup_step"),
        ("OPT_LAMB_BETA_1", "beta_1"),
        ("OPT_LAMB_BETA_2", "beta_2"),
        ("WEIGHT_DECAY_RATE", "weight_decay"),
        ("TARGET_MLM_ACCURACY", "target"),
    ])?;
    read_warmup_proportion(variables)?;
    if variables.number("START_WARMUP_STEP")?.is_some_and(|step| step != 0.0) {
        let note = "the learning rate follows the reference; with START_WARMUP_STEP, \
                    NVIDIA's scheduler is one step ahead of it";
        variables.note(note.to_owned());
    }

    variables.pass_over(&[
        "MAX_SAMPLES_TERMINATION",
        "EVAL_ITER_START_SAMPLES",
        "EVAL_ITER_SAMPLES",
    ]);
    variables.pass_over_unless("NUM_EVAL_EXAMPLES", "10000");
    variables.pass_over_unless("SUSTAINED_TRAINING_TIME", "0");
    variables.pass_over_unless("SYNTH_DATA", "0");
    variables.pass_over_flags(&["EXTRA_PARAMS"], IMPLEMENTATION_FLAGS);

    variables.data_from("DATADIR_PHASE2");
    variables.copy_text("EVALDIR", "eval_files");
    variables.copy_text("CHECKPOINTDIR_PHASE1", "checkpoint");
    Ok(())
}

/// With packing, `BATCHSIZE` counts rows, each of which holds `PACKING_FACTOR` examples on average.
fn read_batch(variables: &mut NvidiaVariables) -> Result<(), Refusal> {
    let Some(rows) = variables.number("BATCHSIZE")? else { return Ok(()) };
    let splits = variables.count("GRADIENT_STEPS")?.unwrap_or(DEFAULT_GRADIENT_STEPS);
    let packing = match variables.count("PACKING_FACTOR")? {
        Some(factor) => factor,
        None if variables.has_flag("EXTRA_PARAMS", PACKING_FLAG) => {
            let cause = format!("EXTRA_PARAMS has {PACKING_FLAG}, but PACKING_FACTOR is unset");
            return Err(Refusal::bad_setting(cause, "set it to the examples in a packed row"));
        }
        None => 1,
    };
    let examples = rows * f64::from(packing);
    if packing > 1 {
        let note = format!(
            "PACKING_FACTOR={packing} makes {examples} examples a GPU, which are not packed here"
        );
        variables.note(note);
    }
    variables.set_batch(examples, splits.into(), "BATCHSIZE")
}

/// Sets the warm-up to a proportion of all steps, unless `WARMUP_STEPS` gives it a length.
fn read_warmup_proportion(variables: &mut NvidiaVariables) -> Result<(), Refusal> {
    let Some(proportion) = variables.number("WARMUP_PROPORTION")? else { return Ok(()) };
    if variables.number("WARMUP_STEPS")?.is_some_and(|steps| steps != 0.0) {
        return Ok(());
    }
    match variables.number("MAX_STEPS")? {
        Some(steps) => {
            variables.set("warmup_steps", (proportion * steps).floor(), "WARMUP_PROPORTION")
        }
        None if proportion != 0.0 => variables.pass_over(&["WARMUP_PROPORTION"]),
        None => {}
    }
    Ok(())
}
