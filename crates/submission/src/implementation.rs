//! The folders under `benchmarks/`: what a reviewer needs to repeat a set.

use std::path::Path;

use trainmark_results::SetReport;
use trainmark_rules::PresetKind;
use trainmark_trials::{LEDGER_FILE, Plan};

use crate::tree::Tree;
use crate::{Error, Request};

const OWN_NAME: &str = "trainmark";
const SCRIPT_START: &str = "#!/bin/sh\nset -eu\n";

/// The lines of the three scripts, and what goes with them.
struct Recipe {
    setup: String,
    init_datasets: String,
    run_and_time: String,
    config: Option<String>,
}

fn quoted(word: &str) -> String {
    shlex::try_quote(&word.replace('\0', "")).unwrap_or_default().into_owned()
}

/// A script that only the submitter can write must not pass for one that worked.
fn unwritten(task: &str) -> String {
    format!("echo 'The submitter has not said how to {task}.' >&2\nexit 1")
}

fn text<'a>(set: &'a SetReport, key: &str) -> Option<&'a str> {
    set.setting(key)?.as_str()
}

/// The version of trainmark that made the runs, if it did.
pub(crate) fn own_version(set: &SetReport) -> Option<&str> {
    set.setting("trainmark_build")?.get("version")?.as_str()
}

fn own_recipe(set: &SetReport, version: &str) -> Recipe {
    let (benchmark, preset) =
        (quoted(&set.benchmark), text(set, "trainmark_preset").unwrap_or("mini"));
    let kind = PresetKind::of_logged(preset, text(set, "trainmark_preset_kind"));
    let built =
        |part| set.setting("trainmark_build").and_then(|build| build.get(part)?.to_integer());
    let launcher = built("ranks")
        .filter(|&ranks| ranks > 1)
        .map_or(String::new(), |ranks| format!("mpirun -n {ranks} "));
    let threads = built("threads").map_or(String::new(), |threads| format!(" --threads {threads}"));
    let run = format!(
        "trainmark run {benchmark} --preset {} --config \"$(dirname \"$0\")/config.toml\"{threads}",
        quoted(preset)
    );
    Recipe {
        setup: format!(
            "wanted={}\n[ \"$(trainmark --version 2>/dev/null)\" = \"$wanted\" ] ||\n    cargo install --locked --path \"$(dirname \"$0\")/../{OWN_NAME}/crates/cli\"",
            quoted(&format!("trainmark {version}"))
        ),
        init_datasets: match kind {
            Some(PresetKind::Mini) => format!(
                "# The data is part of the program; a dry run unpacks it.\nexec {run} --dry-run"
            ),
            _ => format!(
                "exec trainmark data prepare {benchmark} \"$@\" --out \"${{DATADIR:?name the folder to fill}}\""
            ),
        },
        run_and_time: format!("exec {launcher}{run} ${{DATADIR:+--data \"$DATADIR\"}} \"$@\""),
        config: text(set, "trainmark_config").map(|settings| format!("version = 1\n{settings}")),
    }
}

fn foreign_recipe(plan: Option<&Plan>) -> Recipe {
    let word = |word: &String| Vec::from_iter(word.split("{seed}").map(quoted)).join("\"$SEED\"");
    let run = |plan: &Plan| {
        let before = plan.before.iter().map(|before| format!("sh -c {}\n", quoted(before)));
        let command = Vec::from_iter(plan.command.iter().map(word)).join(" ");
        format!(
            "export SEED=\"${{SEED:-$(($(od -An -N4 -tu4 /dev/urandom) / 2))}}\"\n{}exec {command}",
            before.collect::<String>()
        )
    };
    Recipe {
        setup: unwritten("set the system up"),
        init_datasets: unwritten("prepare the data"),
        run_and_time: plan.map_or_else(|| unwritten("start a run"), run),
        config: None,
    }
}

/// Returns what is left for the submitter to do.
pub(crate) fn write(
    tree: &mut Tree,
    set: &SetReport,
    plan: Option<Plan>,
    request: &Request,
) -> Result<Vec<String>, Error> {
    let (system, version) = (&request.system, own_version(set));
    let name = request.implementation.as_deref().unwrap_or(if version.is_some() {
        OWN_NAME
    } else {
        "trainer"
    });
    if name == system {
        return Err(Error::new(
            format!("the system and the implementation are both named `{name}`"),
            "rename one",
        ));
    }
    let recipe =
        version.map_or_else(|| foreign_recipe(plan.as_ref()), |version| own_recipe(set, version));
    let folder = Path::new("benchmarks").join(&set.benchmark).join("implementations");
    let (code, scripts, mut remaining) = (folder.join(name), folder.join(system), Vec::new());

    let made_by = version.map_or(name.to_owned(), |version| format!("trainmark {version}"));
    tree.write(
        &code.join("IMPLEMENTATION.md"),
        &format!("The runs were made by {made_by}. This folder is for its source code.\n"),
    )?;
    match &request.source {
        Some(source) => tree.copy_folder(source, &code)?,
        None => remaining
            .push("a submission needs the trainer's source code: give --source DIR".to_owned()),
    }
    for (file, lines) in [
        ("setup.sh", recipe.setup),
        ("init_datasets.sh", recipe.init_datasets),
        ("run_and_time.sh", recipe.run_and_time),
    ] {
        if lines.ends_with("\nexit 1") {
            remaining.push(format!("{} is yours to write", scripts.join(file).display()));
        }
        tree.write(&scripts.join(file), &format!("{SCRIPT_START}{lines}\n"))?;
    }
    recipe.config.map(|config| tree.write(&scripts.join("config.toml"), &config)).transpose()?;
    plan.map(|_| tree.copy(&set.path.join(LEDGER_FILE), &scripts.join(LEDGER_FILE))).transpose()?;
    tree.write(
        &scripts.join(format!("{system}_{name}.json")),
        &format!("{:#}\n", weights_and_types(set)),
    )?;
    tree.write(&scripts.join("README.md"), &readme(set, system, name))?;
    Ok(remaining)
}

fn weights_and_types(set: &SetReport) -> serde_json::Value {
    let own = |answer: &'static str| own_version(set).map_or("", |_| answer);
    serde_json::json!({
        "starting_weights_filename": own(if set.benchmark == "bert" { "see `checkpoint` in config.toml" } else { "none" }),
        "weight_transformations": own("none"),
        "weight_data_types": own("fp32"),
        "input_data_types": own("fp32"),
        "retraining": own("no"),
    })
}

fn readme(set: &SetReport, system: &str, implementation: &str) -> String {
    let (benchmark, runs) = (&set.benchmark, set.runs.len());
    let mut caveat = String::new();
    if set.non_mlperf_preset.is_some() {
        caveat +=
            "These runs use a small preset of trainmark. **They are not an MLPerf result.**\n\n";
    }
    if let Some(words) = set.caveat() {
        caveat += &format!("**They are {words}.** Their logs say why.\n\n");
    }
    format!(
        "# {benchmark} on {system}\n\n{caveat}The code is in `../{implementation}`. A score takes {runs} runs.\n\n\
         ```sh\n./setup.sh            # once\n./init_datasets.sh    # once\n./run_and_time.sh     # one run, with its log on standard output\n```\n"
    )
}
