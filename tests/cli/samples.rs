//! Small closed DLRM logs and packages of round 1.0 that pass every check.

use crate::support::Scratch;

pub fn record(time_ms: u64, key: &str, value: &str, metadata: &str) -> String {
    let event_type = match key.rsplit('_').next() {
        Some("start") => "INTERVAL_START",
        Some("stop") => "INTERVAL_END",
        _ => "POINT_IN_TIME",
    };
    let time_ms = 1_621_000_000_000 + time_ms;
    format!(
        ":::MLLOG {{\"namespace\": \"\", \"time_ms\": {time_ms}, \"event_type\": \"{event_type}\", \"key\": \"{key}\", \
         \"value\": {value}, \"metadata\": {{\"file\": \"train.py\", \"lineno\": 1{metadata}}}}}\n"
    )
}

/// Run `n` has the seed `n` and takes `n + 1` minutes. Its `run_start` is line 18, its `run_stop` line 23.
pub fn log(run: u64) -> String {
    log_lasting(run, 60_000 * (run + 1))
}

/// The first ten digits of every time in a log that lasts less than a second.
const START_SECONDS: &str = "1621000000";
/// A shell function that prints such a log as if the run had just been made.
pub const RESTAMP: &str = "restamp() { sed \"s/1621000000/$(date +%s)/\" \"$@\"; }";

/// Run `n` has the seed `n` and takes 6 (`n` + 1) ms, which fits into any attempt of `trials`.
pub fn short_log(run: u64) -> String {
    log_lasting(run, 6 * (run + 1))
}

/// Takes back what [`RESTAMP`] did.
pub fn unstamped(log: &str) -> String {
    let (_, rest) = log.split_once("\"time_ms\": ").unwrap();
    log.replace(&rest[..START_SECONDS.len()], START_SECONDS)
}

pub fn log_lasting(seed: u64, stop: u64) -> String {
    let seed = seed.to_string();
    let settings = [
        ("cache_clear", "true"),
        ("init_start", "null"),
        ("submission_benchmark", "\"dlrm\""),
        ("submission_org", "\"Acme\""),
        ("submission_division", "\"closed\""),
        ("submission_status", "\"onprem\""),
        ("submission_platform", "\"box\""),
        ("seed", &seed),
        ("global_batch_size", "55296"),
        ("gradient_accumulation_steps", "1"),
        ("opt_base_learning_rate", "24.0"),
        ("sgd_opt_base_learning_rate", "24.0"),
        ("opt_learning_rate_warmup_steps", "2750"),
        ("lr_decay_start_steps", "49315"),
        ("sgd_opt_learning_rate_decay_steps", "27772"),
        ("sgd_opt_learning_rate_decay_poly_power", "2"),
        ("init_stop", "null"),
        ("run_start", "null"),
    ];
    let training = [
        record(1, "block_start", "null", ", \"first_epoch_num\": 1, \"epoch_count\": 1"),
        record(stop / 2, "eval_accuracy", "0.8", ", \"epoch_num\": 1.85"),
        record(stop, "eval_accuracy", "0.803", ", \"epoch_num\": 1.9"),
        record(stop, "block_stop", "null", ", \"first_epoch_num\": 1"),
        record(stop, "run_stop", "null", ", \"status\": \"success\""),
        record(stop, "train_samples", "4195197692", ""),
        record(stop, "eval_samples", "89137319", ""),
    ];
    settings.map(|(key, value)| record(0, key, value, "")).concat() + &training.concat()
}

pub const RUNS: &str = "Acme/results/box/dlrm";

/// Five runs in `RUNS`, which score 3 minutes. `edit` is given each run's number and log.
pub fn package(edit: impl Fn(u64, String) -> String) -> Scratch {
    let scratch = Scratch::new();
    for run in 0..5 {
        scratch.write(&format!("{RUNS}/result_{run}.txt"), edit(run, log(run)));
    }
    let blank = "number_of_nodes cooling hw_notes sw_notes framework other_software_stack operating_system host_networking \
        host_networking_topology host_processors_per_node host_processor_model_name host_processor_core_count \
        host_processor_vcpu_count host_processor_frequency host_processor_caches host_processor_interconnect \
        host_memory_capacity host_memory_configuration host_storage_type host_storage_capacity accelerators_per_node \
        accelerator_model_name accelerator_host_interconnect accelerator_frequency accelerator_on-chip_memories \
        accelerator_memory_configuration accelerator_memory_capacity accelerator_interconnect accelerator_interconnect_topology";
    let fields: String = blank.split(' ').map(|field| format!(",\n\"{field}\": \"2\"")).collect();
    let named =
        r#""submitter": "Acme", "division": "closed", "status": "onprem", "system_name": "=box""#;
    scratch.write("Acme/systems/box.json", format!("{{{named}{fields}}}"));
    scratch
}
