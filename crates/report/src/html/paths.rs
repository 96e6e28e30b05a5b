//! Keeps the folders of this machine out of a page that is sent to others.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use trainmark_results::SetReport;

/// What may stand before an absolute path in a message, and what ends one that is not known.
const DELIMITERS: [char; 8] = [' ', '"', '\'', '`', '(', '=', '[', ','];

/// The short names of the folders that a page is about.
#[derive(Default)]
pub(super) struct Paths {
    /// A package's folder, or that of a set outside any, with its name.
    names: BTreeMap<PathBuf, String>,
}

impl Paths {
    pub fn of<'a>(sets: impl Iterator<Item = &'a SetReport>) -> Self {
        let mut paths = Self::default();
        for set in sets {
            let results = set.path.ancestors().find(|folder| folder.ends_with("results"));
            let package = if set.system.is_some() { results.and_then(Path::parent) } else { None };
            paths.add(package.unwrap_or(&set.path));
        }
        paths
    }

    /// A folder such as `.` has no name, and gives nothing away.
    pub fn add(&mut self, folder: &Path) {
        if let Some(name) = folder.file_name() {
            self.names.insert(folder.to_owned(), name.to_string_lossy().into_owned());
        }
    }

    /// A path from its package's folder on, or else its last part.
    pub fn short(&self, path: &Path) -> String {
        for folder in path.ancestors() {
            if let (Some(name), Ok(rest)) = (self.names.get(folder), path.strip_prefix(folder)) {
                let short = Path::new(name).join(rest);
                return short.to_string_lossy().trim_end_matches('/').to_owned();
            }
        }
        path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Text in which the known folders have their short names, and other absolute paths only their ends.
    pub fn scrub(&self, text: &str) -> String {
        if !text.contains('/') {
            return text.to_owned();
        }
        let mut text = text.to_owned();
        for (folder, name) in self.names.iter().rev() {
            text = text.replace(&*folder.to_string_lossy(), name);
        }
        let mut scrubbed = String::new();
        for word in text.split_inclusive(DELIMITERS) {
            match word.trim_end_matches('/').rsplit_once('/') {
                Some((folder, last)) if folder.starts_with('/') => scrubbed += &format!("…/{last}"),
                _ => scrubbed += word,
            }
        }
        scrubbed
    }
}

#[test]
fn only_the_ends_of_paths_stay() {
    let mut paths = Paths::default();
    paths.add(Path::new("../my files/v5.0/Acme"));
    let set = "../my files/v5.0/Acme/results/box/bert";
    assert_eq!(paths.short(Path::new(set)), "Acme/results/box/bert");
    assert_eq!(
        paths.scrub(&format!("also in {set}, with \"/data/me/model.pt\" at 1/2")),
        "also in Acme/results/box/bert, with \"…/model.pt\" at 1/2"
    );
}
