//! The folders under `benchmarks/`: what a reviewer needs to repeat a set.

use std::path::Path;

use serde_json::json;
use trainmark_results::SetReport;
use trainmark_trials::{LEDGER_FILE, Plan};

use crate::recipe::{OWN_NAME, Recipe, Script, own_version};
use crate::tree::Tree;
use crate::{Error, Request};

/// The folder for the code of another trainer, unless the request names one.
const FOREIGN_NAME: &str = "trainer";

/// Writes the code and the scripts, and returns what is left for the submitter to do.
pub(crate) fn write(
    tree: &mut Tree,
    set: &SetReport,
    plan: Option<&Plan>,
    request: &Request,
) -> Result<Vec<String>, Error> {
    let system = &request.system;
    let version = own_version(set);
    let default_name = if version.is_some() { OWN_NAME } else { FOREIGN_NAME };
    let name = request.implementation.as_deref().unwrap_or(default_name);
    if name == system {
        let cause = format!("the system and the implementation are both named `{name}`");
        return Err(Error::new(cause, "rename one"));
    }
    let folder = Path::new("benchmarks").join(&set.benchmark).join("implementations");
    let mut remaining = Vec::new();

    let code = folder.join(name);
    let made_by = version.map_or(name.to_owned(), |version| format!("trainmark {version}"));
    let about = format!("The runs were made by {made_by}. This folder is for its source code.\n");
    tree.write(&code.join("IMPLEMENTATION.md"), &about)?;
    if let Some(source) = &request.source {
        tree.copy_folder(source, &code)?;
    } else {
        remaining
            .push("a submission needs the trainer's source code: give --source DIR".to_owned());
    }

    let scripts = folder.join(system);
    let recipe = match version {
        Some(version) => Recipe::own(set, version, name),
        None => Recipe::foreign(plan, request.source.as_deref(), name),
    };
    for (file, script) in [
        ("setup.sh", &recipe.setup),
        ("init_datasets.sh", &recipe.init_datasets),
        ("run_and_time.sh", &recipe.run_and_time),
    ] {
        let path = scripts.join(file);
        tree.write(&path, &script.text())?;
        if matches!(script, Script::Unwritten(_)) {
            remaining.push(format!("{} is yours to write", path.display()));
        }
    }
    if let Some(config) = &recipe.config {
        tree.write(&scripts.join("config.toml"), config)?;
    }
    if plan.is_some() {
        tree.copy(&set.path.join(LEDGER_FILE), &scripts.join(LEDGER_FILE))?;
    }
    tree.write(&scripts.join(format!("{system}_{name}.json")), &weights_and_types(set))?;
    tree.write(&scripts.join("README.md"), &readme(set, system, name))?;
    Ok(remaining)
}

/// The answers are known only for trainmark's own runs, and are otherwise left empty.
fn weights_and_types(set: &SetReport) -> String {
    let own = |answer: &'static str| if own_version(set).is_some() { answer } else { "" };
    let config = set.setting("trainmark_config").and_then(|config| config.as_str());
    let has_checkpoint =
        config.unwrap_or_default().lines().any(|line| line.starts_with("checkpoint = "));
    let weights = if has_checkpoint { "see `checkpoint` in config.toml" } else { "none" };
    let answers = json!({
        "starting_weights_filename": own(weights),
        "weight_transformations": own("none"),
        "weight_data_types": own("fp32"),
        "input_data_types": own("fp32"),
        "retraining": own("no"),
    });
    format!("{answers:#}\n")
}

fn readme(set: &SetReport, system: &str, implementation: &str) -> String {
    let mut text = format!("# {} on {system}\n\n", set.benchmark);
    if set.non_mlperf_preset.is_some() {
        text +=
            "These runs use a small preset of trainmark. **They are not an MLPerf result.**\n\n";
    }
    if let Some(words) = set.caveat() {
        text += &format!("**They are {words}.** Their logs say why.\n\n");
    }
    text += &format!(
        "The code is in `../{implementation}`. A score takes {} runs.\n\n",
        set.runs.len()
    );
    text + "```sh\n\
            ./setup.sh            # once\n\
            ./init_datasets.sh    # once\n\
            ./run_and_time.sh     # one run, with its log on standard output\n\
            ```\n"
}
