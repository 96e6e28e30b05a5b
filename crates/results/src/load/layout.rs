//! The folders of a package, and where in one a run folder lies.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use trainmark_compliance::Finding;
use trainmark_rules::Ruleset;

use super::discover::nested_run_folders;
use super::files::{entries, name_of, subfolders, unreadable};
use crate::System;

/// In HPC one of these folders stands between a system's and a benchmark's.
const SCALINGS: [&str; 2] = ["strong", "weak"];

/// How a set's logs were found.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Origin {
    /// They were named one by one.
    Loose,
    Folder,
    /// Their folder lies inside another run folder, so they are part of no submission.
    Nested,
    /// The folder's name gives the benchmark, and the system description the division.
    Package {
        system_folder: PathBuf,
    },
}

#[derive(Clone)]
pub(crate) struct Place {
    pub origin: Origin,
    pub system: Option<Arc<System>>,
    pub is_weak_scaling: bool,
}

impl Place {
    pub fn outside_package(origin: Origin) -> Self {
        Self { origin, system: None, is_weak_scaling: false }
    }

    /// Where a run folder that was named by itself lies.
    pub fn of_folder(folder: &Path, ruleset: &Ruleset) -> Self {
        let folder = folder.canonicalize().unwrap_or_default();
        let parent = folder.parent().unwrap_or(&folder);
        let mut place = Self::outside_package(Origin::Folder);
        place.is_weak_scaling = name_of(parent) == "weak" && ruleset.is_hpc();

        let system_folder = if is_scaling(parent) { parent.parent() } else { Some(parent) };
        if let Some(system_folder) = system_folder
            && let Some(results) = system_folder.parent()
            && results.ends_with("results")
        {
            let description = description_path(results, system_folder);
            if description.is_file() {
                place.system = Some(Arc::new(System::read(&description, Some(ruleset))));
                place.origin = Origin::Package { system_folder: system_folder.to_owned() };
            }
        }
        place
    }

    pub fn is_in_package(&self) -> bool {
        matches!(self.origin, Origin::Package { .. })
    }
}

/// The folders below a package's `results`.
#[derive(Default)]
pub(crate) struct Layout {
    pub run_folders: Vec<RunFolder>,
    /// The folders that could not be listed.
    pub unreadable: Vec<Finding>,
}

/// A folder that stands where the runs of one benchmark belong.
pub(crate) struct RunFolder {
    pub path: PathBuf,
    pub system_folder: PathBuf,
    /// Where its system's description belongs.
    pub description: PathBuf,
    /// `strong` or `weak`, if it lies in such a folder.
    pub scaling: Option<String>,
    pub has_subfolders: bool,
    /// The folders of results inside it.
    pub nested: Vec<PathBuf>,
}

impl Layout {
    pub fn read(package: &Path) -> Self {
        let mut layout = Self::default();
        let results = package.join("results");
        for system_folder in layout.list(&results) {
            for folder in layout.list(&system_folder) {
                if is_scaling(&folder) {
                    for path in layout.list(&folder) {
                        let scaling = Some(name_of(&folder));
                        layout.add(path, scaling, &results, &system_folder);
                    }
                } else {
                    layout.add(folder, None, &results, &system_folder);
                }
            }
        }
        layout
    }

    fn list(&mut self, folder: &Path) -> Vec<PathBuf> {
        subfolders(folder).unwrap_or_else(|error: io::Error| {
            self.unreadable.push(unreadable(folder, &error));
            Vec::new()
        })
    }

    fn add(&mut self, path: PathBuf, scaling: Option<String>, results: &Path, system: &Path) {
        let has_subfolders = subfolders(&path).is_ok_and(|below| !below.is_empty());
        self.run_folders.push(RunFolder {
            nested: if has_subfolders { nested_run_folders(&path) } else { Vec::new() },
            path,
            system_folder: system.to_owned(),
            description: description_path(results, system),
            scaling,
            has_subfolders,
        });
    }

    /// Every description in a package's `systems`, by its path.
    pub fn read_systems(package: &Path, ruleset: &Ruleset) -> BTreeMap<PathBuf, Arc<System>> {
        let mut systems = BTreeMap::new();
        for path in entries(&package.join("systems")).unwrap_or_default() {
            let name = name_of(&path);
            if name.ends_with(".json") && !name.starts_with('.') {
                let system = System::read(&path, Some(ruleset));
                systems.insert(path, Arc::new(system));
            }
        }
        systems
    }
}

impl RunFolder {
    pub fn place(&self, system: Option<Arc<System>>) -> Place {
        Place {
            origin: Origin::Package { system_folder: self.system_folder.clone() },
            system,
            is_weak_scaling: self.scaling.as_deref() == Some("weak"),
        }
    }
}

fn is_scaling(folder: &Path) -> bool {
    SCALINGS.contains(&name_of(folder).as_str())
}

fn description_path(results: &Path, system_folder: &Path) -> PathBuf {
    results.with_file_name("systems").join(format!("{}.json", name_of(system_folder)))
}
