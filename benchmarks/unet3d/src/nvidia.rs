//! Takes settings from the variables of NVIDIA's `config_*.sh`.

use trainmark_harness::{NvidiaCluster, NvidiaVariables, Refusal};

/// The variables whose words NVIDIA's script passes on to its trainer, in that order.
const FLAG_VARIABLES: &[&str] = &["PRECISION", "EXTRA_PARAMS", "ASYNC_PARAMS"];

/// The flag for the nodes that only evaluate.
const EVALUATION_NODES: &str = "--nodes_for_eval";
/// The names of the flag for the GPUs that share one patch.
const SPATIAL_GROUP: [&str; 2] = ["-sgs", "--spatial_group_size"];

/// How the flags start that are read here, or that choose precision, kernels or communication.
const ACCOUNTED_FLAGS: &[&str] = &[
    EVALUATION_NODES,
    SPATIAL_GROUP[0],
    SPATIAL_GROUP[1],
    "--amp",
    "--static_cast",
    "--static_loss_scale",
    "-sls",
    "--loss_scale_inc_cycles",
    "--grad_predivide_factor",
    "-gpf",
    "--use_cached_loader",
    "-ucl",
];

pub fn read_variables(variables: &mut NvidiaVariables) -> Result<(), Refusal> {
    if variables.text("OPTIMIZER").is_some_and(|name| name != "nag") {
        return Err(Refusal::bad_setting(
            "OPTIMIZER is not `nag`",
            "trainmark has only the reference's Nesterov SGD",
        ));
    }
    variables.default_to("BATCH_SIZE", "4");
    variables.default_to("LR", "4.0");
    variables.default_to("LR_WARMUP_EPOCHS", "1000");
    read_batch(variables)?;
    variables.copy(&[
        ("LR", "learning_rate"),
        ("LR_WARMUP_EPOCHS", "warmup_epochs"),
        ("QUALITY_THRESHOLD", "target"),
    ])?;
    let note = "the warm-up, the brightness and the noise are the reference's, \
                from which NVIDIA's code differs";
    variables.note(note.to_owned());

    variables.pass_over(&["MAX_EPOCHS", "START_EVAL_AT", "EVALUATE_EVERY"]);
    variables.pass_over_flags(FLAG_VARIABLES, ACCOUNTED_FLAGS);
    Ok(())
}

/// `BATCH_SIZE` is that of a group of GPUs that share their patches, on the nodes that train.
fn read_batch(variables: &mut NvidiaVariables) -> Result<(), Refusal> {
    let Some(per_group) = variables.number("BATCH_SIZE")? else { return Ok(()) };
    let NvidiaCluster { nodes, gpus_per_node } = variables.cluster()?;
    let evaluating = variables.flag_number(FLAG_VARIABLES, &[EVALUATION_NODES])?.unwrap_or(0);
    let group = variables.flag_number(FLAG_VARIABLES, &SPATIAL_GROUP)?.unwrap_or(1);

    let training_gpus = u64::from(nodes.saturating_sub(evaluating)) * u64::from(gpus_per_node);
    if training_gpus == 0 || !training_gpus.is_multiple_of(group.into()) {
        return Err(Refusal::bad_setting(
            format!(
                "{EVALUATION_NODES} {evaluating} leaves {training_gpus} GPUs to train, \
                 which make no groups of -sgs {group}"
            ),
            "check ASYNC_PARAMS against DGXNNODES and DGXNGPU",
        ));
    }
    let batch_size = per_group * (training_gpus / u64::from(group)) as f64;
    variables.set("batch_size", batch_size, "BATCH_SIZE");
    variables.set("micro_batch_size", per_group, "BATCH_SIZE");
    if evaluating > 0 || group > 1 {
        variables.note(format!(
            "{EVALUATION_NODES} {evaluating} and -sgs {group} make the batch {batch_size}; \
             here a patch is never split, and every rank both trains and evaluates"
        ));
    }
    Ok(())
}
