//! A system description that is being written.

use std::path::Path;

use serde_json::{Map, Value};
use trainmark_results::{SYSTEM_FIELDS, read_small_text};

use crate::{Error, detect};

/// The fields that the rules want a real answer for, and that cannot always be detected.
const NEEDED_FIELDS: [&str; 10] = [
    "submitter",
    "division",
    "system_name",
    "host_memory_capacity",
    "host_storage_type",
    "host_storage_capacity",
    "accelerator_memory_configuration",
    "accelerator_memory_capacity",
    "framework",
    "other_software_stack",
];

/// The fields of a system's JSON file, in their order.
#[derive(Clone, Debug)]
pub struct Description(Map<String, Value>);

impl Description {
    /// Describes this machine, and the storage of `folder`. What cannot be detected is left empty.
    pub fn detect(folder: &Path) -> Self {
        let mut description = Self::empty();
        detect::fill_in(&mut description, Path::new("/"), folder);
        description
    }

    pub(crate) fn empty() -> Self {
        Self(SYSTEM_FIELDS.into_iter().map(|name| (name.to_owned(), "".into())).collect())
    }

    /// Reads a description however it was saved. Numbers become text, as the official checker needs.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let (text, _) = read_small_text(path).map_err(Error::file("read", path))?;
        let mut fields: Map<String, Value> = serde_json::from_str(&text).map_err(|error| {
            let cause = format!(
                "{}:{}: this is no system description: {error}",
                path.display(),
                error.line()
            );
            Error::new(cause, "`trainmark system` writes one to amend")
        })?;
        for value in fields.values_mut().filter(|value| value.is_number()) {
            *value = value.to_string().into();
        }
        Ok(Self(fields))
    }

    /// A field's text. It is `None` if the field is missing or empty.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_str().filter(|text| !text.trim().is_empty())
    }

    /// Sets a field.
    pub fn set(&mut self, name: &str, value: &str) {
        self.0.insert(name.to_owned(), value.into());
    }

    /// The fields that still need an answer.
    pub fn unanswered_fields(&self) -> Vec<&'static str> {
        NEEDED_FIELDS.into_iter().filter(|field| self.get(field).is_none()).collect()
    }

    /// The `status` as a log's `submission_status` has it; later rounds word the two differently.
    pub fn logged_status(&self) -> Option<&'static str> {
        let status = self.get("status")?.to_lowercase();
        [("prem", "onprem"), ("cloud", "cloud"), ("preview", "preview"), ("research", "research")]
            .into_iter()
            .find_map(|(word, logged)| status.contains(word).then_some(logged))
    }

    /// The text of the file.
    pub fn to_json(&self) -> String {
        format!("{:#}\n", Value::Object(self.0.clone()))
    }
}
