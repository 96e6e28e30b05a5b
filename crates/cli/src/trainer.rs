//! The command that `trials` starts for each run.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use trainmark_rules::{Division, Facts, Ruleset};

const SEED_PLACEHOLDER: &str = "{seed}";

/// One benchmark's command, known to be able to start.
pub struct Trainer {
    pub benchmark: String,
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
    /// The rules that judge its logs. `None` if they are inferred from each.
    pub ruleset: Option<&'static Ruleset>,
    /// `None` unless it is trainmark's own trainer.
    pub preflight: Option<Preflight>,
}

/// What preflight found out about a run of trainmark's own trainer.
pub struct Preflight {
    /// The resolved configuration, as TOML.
    pub settings: String,
    /// The kernels, device and threads, in words.
    pub resources: String,
    pub division: Division,
    pub briefing: Vec<String>,
}

impl Trainer {
    pub fn is_own(&self) -> bool {
        self.preflight.is_some()
    }

    /// How its benchmark is scored.
    pub fn facts(&self) -> Facts {
        Facts::under(self.ruleset, &self.benchmark).cloned().unwrap_or_default()
    }

    pub fn briefing(&self) -> &[String] {
        self.preflight.as_ref().map_or(&[], |preflight| &preflight.briefing)
    }

    /// The arguments of trainmark's own trainer end in `--seed`. Another's have a placeholder.
    pub fn command(&self, seed: u64) -> Command {
        let seed = seed.to_string();
        let mut command = Command::new(&self.program);
        if self.is_own() {
            command.args(&self.arguments).arg(seed);
        } else {
            for word in &self.arguments {
                command.arg(word.to_string_lossy().replace(SEED_PLACEHOLDER, &seed));
            }
        }
        command
    }

    /// The command as the ledger keeps it. That leaves out where trainmark lies, which may change
    /// between two invocations.
    pub fn words(&self) -> Vec<String> {
        let program =
            if self.is_own() { "trainmark".into() } else { self.program.to_string_lossy() };
        let mut words = vec![program.into_owned()];
        words.extend(self.arguments.iter().map(|word| word.to_string_lossy().into_owned()));
        if self.is_own() {
            words.push(SEED_PLACEHOLDER.to_owned());
        }
        words
    }
}
