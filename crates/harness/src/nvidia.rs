//! The variables that NVIDIA's `config_*.sh` files export.

use std::collections::BTreeMap;
use std::path::PathBuf;

use toml::Value;

use crate::config::Assignment;
use crate::refusal::Refusal;

/// The environment of one of NVIDIA's configurations, from which a benchmark takes its settings.
pub struct NvidiaVariables<'a> {
    values: &'a BTreeMap<String, String>,
    ranks: usize,
    pub(crate) taken: TakenSettings,
}

/// What a benchmark has made of the variables.
#[derive(Default)]
pub(crate) struct TakenSettings {
    pub assignments: Vec<Assignment>,
    pub data: Option<PathBuf>,
    /// For the briefing.
    pub notes: Vec<String>,
}

impl<'a> NvidiaVariables<'a> {
    /// Refuses a configuration for another number of nodes or processes.
    pub(crate) fn new(
        values: &'a BTreeMap<String, String>,
        nodes: usize,
        ranks: usize,
    ) -> Result<Self, Refusal> {
        let mut variables = Self { values, ranks, taken: TakenSettings::default() };
        let wanted_nodes = variables.number("DGXNNODES")?;
        let gpus_per_node = variables.number("DGXNGPU")?;
        if let Some(wanted_nodes) = wanted_nodes {
            require_count(wanted_nodes, nodes, "nodes (DGXNNODES)")?;
        }
        if let Some(gpus_per_node) = gpus_per_node {
            let wanted_ranks = gpus_per_node * wanted_nodes.unwrap_or(1.0);
            require_count(wanted_ranks, ranks, "ranks (DGXNNODES × DGXNGPU)")?;
        }
        variables.data_from("DATASET_DIR");
        variables.data_from("DATADIR");
        Ok(variables)
    }

    /// The text of a variable. An empty one counts as unset.
    pub fn text(&self, name: &str) -> Option<&'a str> {
        let text = self.values.get(name)?.trim();
        if text.is_empty() { None } else { Some(text) }
    }

    /// The number in a variable. Other text is refused.
    pub fn number(&self, name: &str) -> Result<Option<f64>, Refusal> {
        let Some(text) = self.text(name) else { return Ok(None) };
        let number = text.parse::<f64>().map_err(|error| {
            let cause = format!("{name} is {text:?}");
            Refusal::bad_setting(cause, "set it to a number").with_source(error)
        })?;
        Ok(Some(number))
    }

    /// Gives a key of the configuration a number. `origin` is blamed if the value cannot work.
    pub fn set(&mut self, key: &str, number: f64, origin: &str) {
        let value = if number.fract() == 0.0 {
            Value::Integer(number as i64)
        } else {
            Value::Float(number)
        };
        self.assign(key, value, origin);
    }

    fn assign(&mut self, key: &str, value: Value, origin: &str) {
        let assignment = Assignment { key: key.to_owned(), value, origin: origin.to_owned() };
        self.taken.assignments.push(assignment);
    }

    /// For each pair of a variable and a key, gives the key the variable's number, if it is set.
    pub fn copy(&mut self, pairs: &[(&str, &str)]) -> Result<(), Refusal> {
        for (name, key) in pairs {
            if let Some(number) = self.number(name)? {
                self.set(key, number, name);
            }
        }
        Ok(())
    }

    /// Gives a key the text of a variable, if that is set.
    pub fn copy_text(&mut self, name: &str, key: &str) {
        if let Some(text) = self.text(name) {
            self.assign(key, text.into(), name);
        }
    }

    /// Sets `batch_size` and `micro_batch_size` from a variable that holds the batch of one GPU,
    /// which is split into `splits` micro-batches.
    pub fn batch_from(&mut self, name: &str, splits: f64) -> Result<(), Refusal> {
        if let Some(per_gpu) = self.number(name)? {
            self.set("batch_size", per_gpu * self.ranks as f64, name);
            self.set("micro_batch_size", (per_gpu / splits).ceil(), name);
        }
        Ok(())
    }

    /// Tells the user that these variables are not read, although they would change a result.
    pub fn pass_over(&mut self, names: &[&str]) {
        let set: Vec<_> = names.iter().copied().filter(|name| self.text(name).is_some()).collect();
        if !set.is_empty() {
            let names = set.join(", ");
            let note = format!("the preset decides, and these variables are not read: {names}");
            self.taken.notes.push(note);
        }
    }

    /// Takes the data folder from a variable, if that is set. The last call wins.
    pub fn data_from(&mut self, name: &str) {
        if let Some(folder) = self.text(name) {
            self.taken.data = Some(folder.into());
        }
    }
}

fn require_count(wanted: f64, found: usize, what: &str) -> Result<(), Refusal> {
    if wanted == found as f64 {
        return Ok(());
    }
    Err(Refusal::bad_setting(
        format!("the configuration is for {wanted} {what}, but was started on {found}"),
        "start one process for each of its GPUs with srun or mpirun, or source another \
         configuration",
    ))
}
