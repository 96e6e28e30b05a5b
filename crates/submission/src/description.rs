//! A system description that is being written.

use std::path::Path;

use serde_json::{Map, Value};
use trainmark_results::{SYSTEM_FIELDS, read_small_text};

use crate::{Error, detect};

#[derive(Clone, Debug)]
pub struct Description(Map<String, Value>);

impl Description {
    /// All 33 fields; those that cannot be detected are empty. Storage is that of `folder`.
    pub fn detect(folder: &Path) -> Self {
        let mut description =
            Self(SYSTEM_FIELDS.map(|name| (name.to_owned(), "".into())).into_iter().collect());
        for (name, value) in detect::fields(Path::new("/"), folder) {
            description.set(name, &value.unwrap_or_default());
        }
        description
    }

    /// However the file was saved. Numbers become text, as the official checker needs.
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

    /// `None` if the field is missing or empty.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_str().filter(|text| !text.trim().is_empty())
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.0.insert(name.to_owned(), value.into());
    }

    /// The `status` as a log's `submission_status` has it; later rounds word the two differently.
    pub fn logged_status(&self) -> Option<&'static str> {
        let status = self.get("status")?.to_lowercase();
        [("prem", "onprem"), ("cloud", "cloud"), ("preview", "preview"), ("research", "research")]
            .into_iter()
            .find_map(|(word, logged)| status.contains(word).then_some(logged))
    }

    pub fn to_json(&self) -> String {
        format!("{:#}\n", Value::Object(self.0.clone()))
    }
}
