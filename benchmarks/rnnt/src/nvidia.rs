//! Takes settings from the variables of NVIDIA's `config_*.sh`.

use trainmark_harness::{NvidiaVariables, Refusal};

/// The names that the reference's `train.sh` has for settings that NVIDIA's script names otherwise.
const REFERENCE_VARIABLES: &[&str] = &[
    "GLOBAL_BATCH_SIZE",
    "LEARNING_RATE",
    "LR_EXP_GAMMA",
    "EPOCHS",
    "WARMUP_EPOCHS",
    "NUM_BUCKETS",
    "MODEL_CONFIG",
    "CHECKPOINT",
];

pub fn read_variables(variables: &mut NvidiaVariables) -> Result<(), Refusal> {
    let accumulation_steps = variables.count("GRAD_ACCUMULATION_STEPS")?.unwrap_or(1);
    variables.batch_from("BATCHSIZE", accumulation_steps.into())?;
    variables.switch_on("clip_gradients");
    variables.copy(&[
        ("EVAL_BATCHSIZE", "eval_batch_size"),
        ("LR", "learning_rate"),
        ("LR_DECAY_POWER", "decay_factor"),
        ("EPOCH", "epochs"),
        ("WARMUP", "warmup_epochs"),
        ("HOLD_EPOCHS", "hold_epochs"),
        ("MAX_TRAIN_DURATION", "max_train_seconds"),
        ("EMA", "ema_factor"),
        ("BETA1", "beta_1"),
        ("BETA2", "beta_2"),
        ("WEIGHTS_INIT_SCALE", "init_scale"),
        ("TARGET", "target"),
    ])?;
    // NVIDIA's script takes 0 to mean its default.
    if variables.number("BUCKET")? != Some(0.0) {
        variables.copy(&[("BUCKET", "buckets")])?;
    }
    variables.copy_text("SENTENCEPIECES_DIR", "word_pieces");

    variables.pass_over(&["TRAIN_MANIFESTS", "VAL_MANIFESTS", "METADATA_DIR"]);
    variables.pass_over(REFERENCE_VARIABLES);
    variables.pass_over_unless("VAL_FREQUENCY", "1");
    variables.pass_over_unless("MAX_SYMBOL", "300");
    variables.pass_over_unless("CLIP_NORM", "1");
    variables.pass_over_unless("MODELCONFIG", "configs/baseline_v3-1023sp.yaml");
    variables.pass_over_flags(&["EXTRA_PARAMS"], &[]);
    Ok(())
}
