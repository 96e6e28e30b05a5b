//! Who made a set's runs, and on what: from its system description, or else from its logs.

use trainmark_mllog::Value;
use trainmark_rules::Division;

use crate::SetReport;

impl SetReport {
    /// The submitter.
    pub fn organisation(&self) -> &str {
        let [logged, _] = &self.submitter;
        self.described("submitter").unwrap_or(logged)
    }

    /// The system's name. Its description's file often has another.
    pub fn system_name(&self) -> &str {
        let [_, logged] = &self.submitter;
        self.described("system_name").unwrap_or(logged)
    }

    /// The division that it competes in. Closed runs may be entered as open.
    pub fn division_entered(&self) -> Option<Division> {
        let is_entered_as_open = self.system.as_ref().is_some_and(|system| system.is_open());
        if is_entered_as_open { Some(Division::Open) } else { self.division }
    }

    /// The accelerators' model, if there are any and it is stated.
    pub fn accelerator(&self) -> Option<&str> {
        if self.accelerators() == Some(0) {
            return None;
        }
        let logged = || self.setting("trainmark_gpu")?.as_str();
        self.described("accelerator_model_name").or_else(logged)
    }

    /// The accelerators of all nodes together, if that is stated. It is 0 for a system of CPUs.
    pub fn accelerators(&self) -> Option<u64> {
        let described = || over_all_nodes(|name| self.system.as_ref()?.field(name));
        let logged = || over_all_nodes(|key| self.setting(key));
        described().or_else(logged).or_else(|| self.gpus_of_own_trainer())
    }

    /// The samples of one update, over all accelerators.
    pub fn batch_size(&self) -> Option<u64> {
        whole_number(self.setting("global_batch_size")?)
    }

    fn described(&self, field: &str) -> Option<&str> {
        let text = self.system.as_ref()?.text(field)?.trim();
        if text.is_empty() { None } else { Some(text) }
    }

    /// trainmark's trainer uses one GPU in each rank, or none.
    fn gpus_of_own_trainer(&self) -> Option<u64> {
        let ranks = whole_number(self.setting("trainmark_build")?.get("ranks")?)?;
        Some(if self.setting("trainmark_gpu").is_some() { ranks } else { 0 })
    }
}

fn over_all_nodes<'a>(stated: impl Fn(&str) -> Option<&'a Value>) -> Option<u64> {
    let nodes = whole_number(stated("number_of_nodes")?).filter(|&nodes| nodes > 0)?;
    nodes.checked_mul(whole_number(stated("accelerators_per_node")?)?)
}

fn whole_number(value: &Value) -> Option<u64> {
    if value.as_f64().is_some_and(|number| number.fract() != 0.0) {
        return None;
    }
    u64::try_from(value.to_integer()?).ok()
}
