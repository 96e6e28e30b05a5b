//! The options that say which rules judge a log.

use std::path::PathBuf;

use clap::Args;
use trainmark_results::read_definition;
use trainmark_rules::Ruleset;

use crate::console::CannotRun;

#[derive(Args)]
pub struct RulesChoice {
    /// The round, such as 1.0, v5.1, hpc-3.0 or mini-1 [default: inferred]
    #[arg(long, value_parser = parse_ruleset)]
    ruleset: Option<&'static Ruleset>,
    /// The definition of a benchmark of your own [default: the copy in a run folder, if any]
    #[arg(long, value_name = "FILE", conflicts_with = "ruleset")]
    define: Option<PathBuf>,
}

impl RulesChoice {
    /// `None` if the rules are left to be inferred.
    pub fn ruleset(&self) -> Result<Option<&'static Ruleset>, CannotRun> {
        let Some(path) = &self.define else { return Ok(self.ruleset) };
        Ok(Some(read_definition(path).map_err(CannotRun::new)?.ruleset()))
    }
}

pub fn parse_ruleset(name: &str) -> Result<&'static Ruleset, String> {
    Ruleset::named(name).map_err(|error| error.to_string())
}
