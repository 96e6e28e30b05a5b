//! `ab`.

use std::path::PathBuf;

use clap::Args;
use trainmark_report::{json, terminal};
use trainmark_results::read_definition;
use trainmark_speed::MaxSlowdown;
use trainmark_trials::{Gate, GateError};

use crate::console::{CannotRun, Outcome, catch_interrupts, outcome_of, print, print_json, say};
use crate::options::parse_seconds;
use crate::output::write_new_file;

pub const HELP: &str = "\
Each command runs in a shell with the seed in SEED, and prints an MLLOG log or the JSON of a probe.

Example: trainmark ab --a 'new/trainmark run dlrm' --b 'old/trainmark run dlrm'

Exit status: 0 pass; 1 slower; 2 undecided, or a command failed.";

#[derive(Args)]
pub struct Ab {
    /// The command to judge, such as the new build
    #[arg(long, value_name = "COMMAND")]
    a: String,
    /// The baseline; ratios are A over B
    #[arg(long, value_name = "COMMAND")]
    b: String,
    /// How much longer A may take for the same work
    #[arg(long, value_name = "P", default_value = "5%")]
    max_slowdown: MaxSlowdown,
    /// When to give up undecided
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = parse_seconds)]
    time_limit: f64,
    /// The definition of a benchmark of your own, which says how its logs count their work
    #[arg(long, value_name = "FILE")]
    define: Option<PathBuf>,
    /// Keep each run's output, and the verdict, in this new folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Ab {
    pub fn execute(self) -> Outcome {
        let mut gate = Gate::new(self.a, self.b, self.max_slowdown, self.time_limit);
        gate.out.clone_from(&self.out);
        if let Some(path) = &self.define {
            let ruleset = read_definition(path).map_err(CannotRun::new)?.ruleset();
            gate.work_key = ruleset.definition().and_then(|definition| definition.work.as_deref());
        }
        let interrupt = catch_interrupts()?;
        let report = gate.run(&interrupt, |index, pair| say(terminal::gate_pair(index, pair)))?;

        let json = serde_json::json!(report);
        if self.json {
            print_json(&json)?;
        } else {
            print(&terminal::gate(&report, self.max_slowdown))?;
        }
        if let Some(out) = &self.out {
            write_new_file(&out.join("ab.json"), &json::to_text(&json))?;
        }
        outcome_of(report.verdict)
    }
}

impl From<GateError> for CannotRun {
    fn from(error: GateError) -> Self {
        let remedy = match &error {
            GateError::Command { last_words, .. } => {
                for line in last_words {
                    say(format!("  | {line}"));
                }
                "it must exit with 0, and print an MLLOG log or the JSON of a probe"
            }
            GateError::Unlike(..) => "have both commands run one benchmark, and print the same way",
            GateError::Occupied(_) => "give --out a new folder",
            _ => return Self::new(error),
        };
        Self::new(error).remedy(remedy)
    }
}
