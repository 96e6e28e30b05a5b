//! From options to what the harness is asked for.

use std::ffi::OsString;

use std::time::Duration;

use clap::Args;
use trainmark_harness::{Kernels, Precision, Ranks, Request, SeedChoice};
use trainmark_rules::Ruleset;
use trainmark_submission::Description;
use trainmark_trials::{DRAWN_SEED_VARIABLE, MARK_VARIABLE};

use super::ranks::Joining;
use crate::console::CannotRun;
use crate::options::{TrainerOptions, parse_seconds};
use crate::rules_choice::parse_ruleset;

#[derive(Args)]
pub struct RunOptions {
    /// [default: random]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// The round to write the log for, if the benchmark is in several [default: the preset's]
    #[arg(long, value_parser = parse_ruleset)]
    ruleset: Option<&'static Ruleset>,
    /// End the job if a rank has stopped or been cut off for this long [default: 300]
    #[arg(long, value_name = "SECONDS", value_parser = parse_rank_timeout)]
    rank_timeout: Option<Duration>,
    #[command(flatten)]
    trainer: TrainerOptions,
}

/// A shorter one would take a busy machine for a stopped one.
fn parse_rank_timeout(text: &str) -> Result<Duration, String> {
    match Duration::try_from_secs_f64(parse_seconds(text)?) {
        Ok(timeout) if timeout >= Duration::from_secs(1) => Ok(timeout),
        _ => Err("give at least 1 second".to_owned()),
    }
}

impl RunOptions {
    pub fn joining(&self) -> Joining {
        Joining {
            timeout: self.rank_timeout.unwrap_or(Ranks::DEFAULT_TIMEOUT),
            has_gpu: self.trainer.device.as_ref().is_some_and(|name| name.starts_with("cuda")),
        }
    }

    pub fn names_preset(&self) -> bool {
        self.trainer.preset.is_some()
    }

    /// `action` is what the command will do, which must be the same on all ranks.
    pub fn request(&self, ranks: &Ranks, action: &str) -> Result<Request, CannotRun> {
        let mut request = request(&self.trainer, self.seed)?;
        request.ruleset = self.ruleset;
        request.ranks = ranks.clone();
        let seed = self.seed.map_or("none".to_owned(), |seed| seed.to_string());
        request.shared_choices = vec![format!("action = {action}"), format!("--seed = {seed}")];
        // `trials` may have started this process, directly or through a launcher.
        let is_given_seed = self.trainer.nvidia_env || std::env::var_os(MARK_VARIABLE).is_some();
        let seed = match self.seed {
            None if is_given_seed => seed_in("SEED")?,
            typed => typed,
        };
        request.seed = match seed {
            None => SeedChoice::Random,
            Some(seed) if seed_in(DRAWN_SEED_VARIABLE)? == Some(seed) => SeedChoice::Drawn(seed),
            Some(seed) => SeedChoice::Typed(seed),
        };
        Ok(request)
    }
}

/// The seed in a variable. As in NVIDIA's scripts, -1 asks for a random one.
fn seed_in(variable: &str) -> Result<Option<u64>, CannotRun> {
    let value = std::env::var_os(variable).unwrap_or_default();
    match value.to_string_lossy().trim() {
        "" | "-1" => Ok(None),
        text => text.parse().map(Some).map_err(|_| {
            CannotRun::new(format!("{variable} is {text:?}"))
                .remedy("set it to a whole number, or unset it")
        }),
    }
}

pub fn request(options: &TrainerOptions, seed: Option<u64>) -> Result<Request, CannotRun> {
    let description = options.system_file.as_deref().map(Description::read).transpose()?;
    let described = |field| description.as_ref().and_then(|description| description.get(field));
    let names = [
        ("org", options.org.as_deref().or(described("submitter"))),
        ("platform", options.system.as_deref().or(described("system_name"))),
        ("status", description.as_ref().and_then(Description::logged_status)),
    ];
    let setting = |(key, name): (&str, Option<&str>)| {
        Some(format!("submission_{key}={}", serde_json::json!(name?)))
    };

    let mut request = Request::default();
    request.preset.clone_from(&options.preset);
    request.config_file.clone_from(&options.config);
    request.settings = names.into_iter().filter_map(setting).chain(options.set.clone()).collect();
    request.data.clone_from(&options.data);
    request.device.clone_from(&options.device);
    request.seed = seed.map_or(SeedChoice::Random, SeedChoice::Typed);
    request.precision = options.precision.as_deref().and_then(Precision::named).unwrap_or_default();
    request.kernels =
        if options.kernels.as_deref() == Some("plain") { Kernels::Plain } else { Kernels::Fused };
    let text = |(name, value): (OsString, OsString)| {
        Some((name.into_string().ok()?, value.into_string().ok()?))
    };
    request.nvidia_variables =
        options.nvidia_env.then(|| std::env::vars_os().filter_map(text).collect());
    request.threads = options.threads;
    request.max_steps = options.max_steps;
    Ok(request)
}
