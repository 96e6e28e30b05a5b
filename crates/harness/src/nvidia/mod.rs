//! The variables that NVIDIA's `config_*.sh` files export.

mod flags;

use std::collections::BTreeMap;
use std::path::PathBuf;

use toml::Value;

use crate::config::Assignment;
use crate::refusal::Refusal;

/// The environment of one of NVIDIA's configurations, from which a benchmark takes its settings.
pub struct NvidiaVariables<'a> {
    values: &'a BTreeMap<String, String>,
    /// What NVIDIA's scripts use for variables that are unset.
    defaults: BTreeMap<&'static str, &'static str>,
    /// False if the user chose a preset to fill in what is unset.
    takes_defaults: bool,
    taken: TakenSettings,
}

/// The machines that a configuration was written for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NvidiaCluster {
    /// `DGXNNODES`, or 1 if that is unset.
    pub nodes: u32,
    /// `DGXNGPU`.
    pub gpus_per_node: u32,
}

impl NvidiaCluster {
    /// The processes of the whole job: one for each GPU.
    pub fn ranks(self) -> usize {
        self.nodes as usize * self.gpus_per_node as usize
    }

    /// Refuses a job that was started on other numbers of nodes or processes.
    pub(crate) fn require_launch(self, nodes: usize, ranks: usize) -> Result<(), Refusal> {
        require_count(self.nodes as usize, nodes, "nodes (DGXNNODES)")?;
        require_count(self.ranks(), ranks, "ranks (DGXNNODES × DGXNGPU)")
    }
}

/// What a benchmark has made of the variables.
#[derive(Default)]
pub(crate) struct TakenSettings {
    pub cluster: Option<NvidiaCluster>,
    pub assignments: Vec<Assignment>,
    pub data: Option<PathBuf>,
    /// How the variables were understood, where that is not obvious.
    pub notes: Vec<String>,
    /// The settings that would change NVIDIA's result, but have no effect here.
    passed_over: Vec<String>,
}

impl TakenSettings {
    /// The sentence about what has no effect, if anything has none.
    pub fn warning(&self) -> Option<String> {
        if self.passed_over.is_empty() {
            return None;
        }
        let settings = self.passed_over.join(", ");
        Some(format!(
            "these settings of NVIDIA's are not honoured, so the preset decides: {settings}"
        ))
    }
}

impl<'a> NvidiaVariables<'a> {
    /// Has a benchmark read the variables. `takes_defaults` is whether NVIDIA's defaults, and not
    /// the preset, fill in what a configuration leaves unset.
    pub(crate) fn read(
        values: &'a BTreeMap<String, String>,
        takes_defaults: bool,
        benchmark: fn(&mut NvidiaVariables) -> Result<(), Refusal>,
    ) -> Result<TakenSettings, Refusal> {
        let taken = TakenSettings::default();
        let mut variables = Self { values, defaults: BTreeMap::new(), takes_defaults, taken };
        if variables.text("DGXNNODES").is_some() || variables.text("DGXNGPU").is_some() {
            variables.taken.cluster = Some(variables.cluster()?);
        }
        variables.data_from("DATASET_DIR");
        variables.data_from("DATADIR");
        benchmark(&mut variables)?;

        let taken = variables.taken;
        let is_from_variable = |assignment: &Assignment| assignment.origin != FIXED_ORIGIN;
        if taken.cluster.is_none() && !taken.assignments.iter().any(is_from_variable) {
            return Err(no_gpu_count());
        }
        Ok(taken)
    }

    /// The machines of the configuration. It is refused if `DGXNGPU` is unset.
    pub fn cluster(&self) -> Result<NvidiaCluster, Refusal> {
        let nodes = self.count("DGXNNODES")?.unwrap_or(1);
        let gpus_per_node = self.count("DGXNGPU")?.ok_or_else(no_gpu_count)?;
        Ok(NvidiaCluster { nodes, gpus_per_node })
    }

    /// The text of a variable. An empty one counts as unset.
    pub fn text(&self, name: &str) -> Option<&'a str> {
        match self.values.get(name).map(|text| text.trim()) {
            Some(text) if !text.is_empty() => Some(text),
            _ => self.defaults.get(name).copied(),
        }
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

    /// The number in a variable, which must be whole and at least 1.
    pub fn count(&self, name: &str) -> Result<Option<u32>, Refusal> {
        let Some(number) = self.number(name)? else { return Ok(None) };
        if number < 1.0 || f64::from(number as u32) != number {
            let cause = format!("{name} is {number}");
            return Err(Refusal::bad_setting(cause, "set it to a whole number from 1 up"));
        }
        Ok(Some(number as u32))
    }

    /// States what NVIDIA's script uses if a variable is unset, where the preset has another value.
    pub fn default_to(&mut self, name: &'static str, text: &'static str) {
        let is_whole_configuration = self.taken.cluster.is_some();
        if self.takes_defaults && is_whole_configuration && self.text(name).is_none() {
            self.defaults.insert(name, text);
            self.note(format!("{name} is unset, so it is {text}, as in NVIDIA's script"));
        }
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

    /// Sets a key to true, because NVIDIA's code always does that and has no variable for it.
    pub fn switch_on(&mut self, key: &str) {
        self.assign(key, true.into(), FIXED_ORIGIN);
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
        match self.number(name)? {
            Some(per_gpu) => self.set_batch(per_gpu, splits, name),
            None => Ok(()),
        }
    }

    /// As [`batch_from`](Self::batch_from), for a batch that the benchmark has worked out itself.
    pub fn set_batch(&mut self, per_gpu: f64, splits: f64, origin: &str) -> Result<(), Refusal> {
        self.set("batch_size", per_gpu * self.cluster()?.ranks() as f64, origin);
        self.set("micro_batch_size", (per_gpu / splits).ceil(), origin);
        Ok(())
    }

    /// Warns that these variables have no effect, although they would change NVIDIA's result.
    pub fn pass_over(&mut self, names: &[&str]) {
        for name in names {
            if let Some(text) = self.text(name) {
                self.pass_over_setting(format!("{name}={text}"));
            }
        }
    }

    /// As [`pass_over`](Self::pass_over), unless the variable asks for what trainmark does anyway.
    pub fn pass_over_unless(&mut self, name: &str, honoured: &str) {
        if self.text(name) != Some(honoured) {
            self.pass_over(&[name]);
        }
    }

    /// As [`pass_over`](Self::pass_over), for a setting that is not a variable of its own.
    pub fn pass_over_setting(&mut self, description: String) {
        self.taken.passed_over.push(description);
    }

    /// Tells the user, and the log, how the configuration was understood.
    pub fn note(&mut self, sentence: String) {
        self.taken.notes.push(sentence);
    }

    /// Takes the data folder from a variable, if that is set. The last call wins.
    pub fn data_from(&mut self, name: &str) {
        if let Some(folder) = self.text(name) {
            self.taken.data = Some(folder.into());
        }
    }
}

/// The origin of a value that no variable gave.
const FIXED_ORIGIN: &str = "NVIDIA's code";

/// Without `./`, NVIDIA's configurations cannot find the common file that sets `DGXNGPU`.
fn no_gpu_count() -> Refusal {
    Refusal::bad_setting(
        "DGXNGPU is unset, so the configuration is incomplete",
        "source it with its path, as in `source ./config_DGXA100_1x8x56x1.sh`, or export DGXNGPU",
    )
}

fn require_count(wanted: usize, found: usize, what: &str) -> Result<(), Refusal> {
    if wanted == found {
        return Ok(());
    }
    Err(Refusal::bad_setting(
        format!("the configuration is for {wanted} {what}, but was started on {found}"),
        "start one process for each of its GPUs with srun or mpirun, or source another \
         configuration",
    ))
}
