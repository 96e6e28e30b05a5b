//! The variables that NVIDIA's `config_*.sh` files export.

use std::collections::BTreeMap;
use std::path::PathBuf;

use toml::Value;

use crate::Refusal;
use crate::config::Assignment;

pub struct NvidiaVariables<'a> {
    values: &'a BTreeMap<String, String>,
    ranks: usize,
    pub(crate) assignments: Vec<Assignment>,
    pub(crate) data: Option<PathBuf>,
    pub(crate) notes: Vec<String>,
}

impl<'a> NvidiaVariables<'a> {
    /// Refuses a configuration for another number of nodes or processes.
    pub(crate) fn new(
        values: &'a BTreeMap<String, String>,
        nodes: usize,
        ranks: usize,
    ) -> Result<Self, Refusal> {
        let mut variables =
            Self { values, ranks, assignments: Vec::new(), data: None, notes: Vec::new() };
        let wanted_nodes = variables.number("DGXNNODES")?;
        let wanted_ranks =
            variables.number("DGXNGPU")?.map(|each| each * wanted_nodes.unwrap_or(1.0));
        for (wanted, found, what) in [
            (wanted_nodes, nodes, "nodes (DGXNNODES)"),
            (wanted_ranks, ranks, "ranks (DGXNNODES × DGXNGPU)"),
        ] {
            if let Some(wanted) = wanted.filter(|&wanted| wanted != found as f64) {
                return Err(Refusal::new(
                    format!("the configuration is for {wanted} {what}, but was started on {found}"),
                    "start one process for each of its GPUs with srun or mpirun, or source another configuration",
                ));
            }
        }
        variables.data_from("DATASET_DIR");
        variables.data_from("DATADIR");
        Ok(variables)
    }

    /// An empty variable counts as unset.
    pub fn text(&self, name: &str) -> Option<&'a str> {
        self.values.get(name).map(|text| text.trim()).filter(|text| !text.is_empty())
    }

    pub fn number(&self, name: &str) -> Result<Option<f64>, Refusal> {
        let parse = |text: &str| {
            text.parse()
                .map_err(|_| Refusal::new(format!("{name} is {text:?}"), "set it to a number"))
        };
        self.text(name).map(parse).transpose()
    }

    /// `origin` is blamed if the value cannot work.
    pub fn set(&mut self, key: &str, number: f64, origin: &str) {
        let value = if number.fract() == 0.0 {
            Value::Integer(number as i64)
        } else {
            Value::Float(number)
        };
        self.assignments.push(Assignment { key: key.to_owned(), value, origin: origin.to_owned() });
    }

    /// Pairs of a variable and the key that takes its number.
    pub fn copy(&mut self, pairs: &[(&str, &str)]) -> Result<(), Refusal> {
        for (name, key) in pairs {
            self.number(name)?.into_iter().for_each(|number| self.set(key, number, name));
        }
        Ok(())
    }

    pub fn copy_text(&mut self, name: &str, key: &str) {
        let assignment = |text: &str| Assignment {
            key: key.to_owned(),
            value: text.into(),
            origin: name.to_owned(),
        };
        self.assignments.extend(self.text(name).map(assignment));
    }

    /// From the batch of one GPU, which is split into so many micro-batches.
    pub fn batch_from(&mut self, name: &str, splits: f64) -> Result<(), Refusal> {
        if let Some(each) = self.number(name)? {
            self.set("batch_size", each * self.ranks as f64, name);
            self.set("micro_batch_size", (each / splits).ceil(), name);
        }
        Ok(())
    }

    /// For variables that would change a result, but have no key here.
    pub fn pass_over(&mut self, names: &[&str]) {
        let set = Vec::from_iter(names.iter().copied().filter(|name| self.text(name).is_some()));
        if !set.is_empty() {
            self.notes.push(format!(
                "the preset decides, and these variables are not read: {}",
                set.join(", ")
            ));
        }
    }

    pub fn data_from(&mut self, name: &str) {
        self.data = self.text(name).map(PathBuf::from).or(self.data.take());
    }
}
