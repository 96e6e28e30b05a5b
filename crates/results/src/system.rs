//! System descriptions.

use std::path::{Path, PathBuf};

use trainmark_compliance::{Finding, Official};
use trainmark_mllog::{JsonError, Value};
use trainmark_rules::{Code, Ruleset};

use crate::load::read_small_text;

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

/// The JSON file that describes a system, with its verdict.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct System {
    /// The file.
    pub path: PathBuf,
    /// The official checker's verdict.
    pub official: Official,
    /// Whether the official tools can load the file at all.
    pub(crate) loads_officially: bool,
    /// What is wrong with it.
    pub findings: Vec<Finding>,
    fields: Value,
}

impl System {
    /// Reads and checks a description. Whatever goes wrong is among the findings.
    pub fn read(path: &Path, ruleset: Option<&Ruleset>) -> Self {
        let mut system = Self {
            path: path.to_owned(),
            official: Official::Pass,
            loads_officially: false,
            findings: Vec::new(),
            fields: Value::Null,
        };
        match read_small_text(path) {
            Ok((text, is_plain_utf8)) => system.check(&text, is_plain_utf8, ruleset),
            Err(error) => {
                let message = format!("cannot read the system description: {error}");
                system.fault(Official::Crash, Finding::new(Code::SystemInvalid, message));
            }
        }
        system
    }

    /// A field's value.
    pub fn field(&self, name: &str) -> Option<&Value> {
        self.fields.get(name)
    }

    /// A field's value, if it is text.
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

    fn check(&mut self, text: &str, is_plain_utf8: bool, ruleset: Option<&Ruleset>) {
        match Value::parse(text) {
            Ok(fields @ Value::Object(_)) => self.fields = fields,
            Ok(_) => {
                let finding = Finding::new(Code::SystemInvalid, "expected a JSON object");
                return self.fault(Official::Fail, finding.line(1));
            }
            Err(error) => return self.fault(Official::Crash, not_json(text, &error)),
        }
        self.loads_officially = is_plain_utf8;
        if !is_plain_utf8 {
            let message =
                "the file has a byte-order mark or is not UTF-8, so the official checker crashes";
            self.fault(Official::Crash, Finding::new(Code::SystemSaved, message).line(1));
        }
        self.check_fields(text);
        if let Some(ruleset) = ruleset {
            self.check_status(text, &ruleset.availabilities);
        }
    }

    fn check_fields(&mut self, text: &str) {
        let missing: Vec<_> =
            SYSTEM_FIELDS.into_iter().filter(|field| self.field(field).is_none()).collect();
        if let Some(first) = missing.first() {
            let message = format!("the description lacks `{}`", missing.join("`, `"));
            self.fault(Official::Fail, Finding::new(Code::SystemInvalid, message).key(first));
        }
        for field in TEXT_FIELDS {
            if let Some(value) = self.field(field)
                && value.as_str().is_none()
            {
                let message = format!(
                    "`{field}`: expected a string, found {value}, so the official checker crashes"
                );
                let finding = Finding::new(Code::SystemSaved, message);
                self.fault(Official::Crash, at_field(finding, text, field));
            }
        }
    }

    /// A round that lists no statuses allows any.
    fn check_status(&mut self, text: &str, allowed: &[String]) {
        let Some(status) = self.field("status") else { return };
        if allowed.is_empty() || allowed.iter().any(|name| status.as_str() == Some(name)) {
            return;
        }
        let message = format!("`status`: expected one of {allowed:?}, found {status}");
        let finding = Finding::new(Code::SystemInvalid, message);
        self.fault(Official::Fail, at_field(finding, text, "status"));
    }
}

fn not_json(text: &str, error: &JsonError) -> Finding {
    let offset = match error {
        JsonError::Syntax { offset, .. } => *offset,
        _ => text.trim_end().len(),
    };
    let finding = Finding::new(Code::SystemInvalid, format!("this is not JSON: {error}"));
    finding.line(line_at(text, offset))
}

fn at_field(finding: Finding, text: &str, field: &str) -> Finding {
    let offset = text.find(&format!("\"{field}\"")).unwrap_or(0);
    finding.key(field).line(line_at(text, offset))
}

fn line_at(text: &str, offset: usize) -> u64 {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count() as u64
}
