//! System descriptions.

use std::path::{Path, PathBuf};

use trainmark_compliance::{Finding, Official};
use trainmark_mllog::{JsonError, Value};
use trainmark_rules::{Code, Ruleset};

use crate::files::read_small_text;

/// What every description must have.
pub const SYSTEM_FIELDS: [&str; 33] = [
    "submitter",
    "division",
    "status",
    "system_name",
    "number_of_nodes",
    "host_processors_per_node",
    "host_processor_model_name",
    "host_processor_core_count",
    "host_processor_vcpu_count",
    "host_processor_frequency",
    "host_processor_caches",
    "host_processor_interconnect",
    "host_memory_capacity",
    "host_memory_configuration",
    "host_storage_type",
    "host_storage_capacity",
    "host_networking",
    "host_networking_topology",
    "accelerators_per_node",
    "accelerator_model_name",
    "accelerator_host_interconnect",
    "accelerator_frequency",
    "accelerator_on-chip_memories",
    "accelerator_memory_configuration",
    "accelerator_memory_capacity",
    "accelerator_interconnect",
    "accelerator_interconnect_topology",
    "cooling",
    "hw_notes",
    "framework",
    "other_software_stack",
    "operating_system",
    "sw_notes",
];

/// The official checker joins these as text, and crashes on anything else.
const TEXT_FIELDS: [&str; 7] = [
    "submitter",
    "system_name",
    "host_processor_model_name",
    "host_processor_core_count",
    "accelerator_model_name",
    "accelerators_per_node",
    "framework",
];

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct System {
    pub path: PathBuf,
    pub official: Official,
    /// Whether the official tools can load the file at all.
    pub(crate) loads_officially: bool,
    pub findings: Vec<Finding>,
    fields: Value,
}

impl System {
    /// Never fails: what goes wrong is among the findings.
    pub fn read(path: &Path, ruleset: Option<&Ruleset>) -> Self {
        let mut system = Self {
            path: path.to_owned(),
            official: Official::Pass,
            loads_officially: false,
            findings: Vec::new(),
            fields: Value::Null,
        };
        match read_small_text(path) {
            Ok((text, plain)) => system.parse(&text, plain, ruleset),
            Err(error) => system.fault(
                Official::Crash,
                Finding::new(
                    Code::SystemInvalid,
                    format!("cannot read the system description: {error}"),
                ),
            ),
        }
        system
    }

    pub fn field(&self, name: &str) -> Option<&Value> {
        self.fields.get(name)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.field(name)?.as_str()
    }

    /// `Open` has the same effect on the official tools as `open`.
    pub(crate) fn is_open(&self) -> bool {
        self.text("division").is_some_and(|division| division.eq_ignore_ascii_case("open"))
    }

    fn fault(&mut self, official: Official, finding: Finding) {
        self.official = self.official.max(official);
        self.findings.push(finding.path(&self.path));
    }

    fn parse(&mut self, text: &str, plain: bool, ruleset: Option<&Ruleset>) {
        let line_at = |offset: usize| {
            text.bytes().take(offset).filter(|&byte| byte == b'\n').count() as u64 + 1
        };
        let about = |code, field: &str, message: String| {
            let line = text.find(&format!("\"{field}\"")).map_or(1, line_at);
            Finding::new(code, message).key(field).line(line)
        };
        let invalid = |message: String| Finding::new(Code::SystemInvalid, message);
        self.fields = match Value::parse(text) {
            Ok(fields @ Value::Object(_)) => fields,
            Ok(_) => {
                return self
                    .fault(Official::Fail, invalid("expected a JSON object".to_owned()).line(1));
            }
            Err(error) => {
                let offset = if let JsonError::Syntax { offset, .. } = error {
                    offset
                } else {
                    text.trim_end().len()
                };
                return self.fault(
                    Official::Crash,
                    invalid(format!("this is not JSON: {error}")).line(line_at(offset)),
                );
            }
        };
        self.loads_officially = plain;
        if !plain {
            let message =
                "the file has a byte-order mark or is not UTF-8, so the official checker crashes";
            self.fault(Official::Crash, Finding::new(Code::SystemSaved, message).line(1));
        }
        let missing: Vec<_> =
            SYSTEM_FIELDS.into_iter().filter(|field| self.field(field).is_none()).collect();
        if let Some(first) = missing.first() {
            self.fault(
                Official::Fail,
                invalid(format!("the description lacks `{}`", missing.join("`, `"))).key(first),
            );
        }
        for field in TEXT_FIELDS {
            if let Some(value) = self.field(field).filter(|value| value.as_str().is_none()) {
                let message = format!(
                    "`{field}`: expected a string, found {value}, so the official checker crashes"
                );
                self.fault(Official::Crash, about(Code::SystemSaved, field, message));
            }
        }
        let allowed = ruleset.map_or(&[][..], |ruleset| &ruleset.availabilities);
        let is_refused = |status: &&Value| {
            !allowed.is_empty() && !allowed.iter().any(|name| status.as_str() == Some(name))
        };
        if let Some(status) = self.field("status").filter(is_refused) {
            let message = format!("`status`: expected one of {allowed:?}, found {status}");
            self.fault(Official::Fail, about(Code::SystemInvalid, "status", message));
        }
    }
}
