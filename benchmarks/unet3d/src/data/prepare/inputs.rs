//! Finds the raw cases in the inputs, and pairs each image with its labels.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use trainmark_harness::{Refusal, file_name, files_in};

use crate::data::kits;

/// The endings of NIfTI files.
const NIFTI_ENDINGS: [&str; 2] = [".nii.gz", ".nii"];
/// What nnU-Net adds to the name of an image's first channel, but not to the name of its labels.
const FIRST_CHANNEL_SUFFIX: &str = "_0000";
/// What may follow `images` and `labels` in the names of two folders that lie side by side. The
/// Medical Segmentation Decathlon and nnU-Net use `Tr`.
const FOLDER_SUFFIXES: [&str; 2] = ["", "Tr"];

/// A case before preparation: two NIfTI files.
pub struct RawCase {
    /// The name that its prepared files begin with.
    pub name: String,
    /// The file of its image.
    pub image: PathBuf,
    /// The file of its labels.
    pub labels: PathBuf,
    /// Its number in KiTS19, if it is from there.
    pub kits_number: Option<u32>,
}

impl RawCase {
    /// Whether it is a case of KiTS19, which is prepared exactly as the reference prepares it.
    pub fn is_from_kits(&self) -> bool {
        self.kits_number.is_some()
    }
}

/// The cases in the inputs, in the order of their names. There is at least one.
///
/// If the inputs hold any file of KiTS19, only such files are taken.
pub fn find(inputs: &[PathBuf]) -> Result<Vec<RawCase>, Refusal> {
    let mut cases = find_kits_cases(inputs)?;
    if cases.is_empty()
        && let Some(folders) = Folders::among(inputs)
    {
        cases = folders.find_cases()?;
    }
    if cases.is_empty() {
        return Err(Refusal::bad_data(
            "the inputs hold no NIfTI cases",
            "give KiTS19's data folder, or a folder of images and then one of labels",
        ));
    }
    cases.into_iter().map(|(name, case)| case.complete(name)).collect()
}

/// Which of a case's two files a file is.
#[derive(Clone, Copy)]
enum Role {
    Image,
    Labels,
}

/// The files of a case that have been found so far.
#[derive(Default)]
struct PartialCase {
    image: Option<PathBuf>,
    labels: Option<PathBuf>,
    kits_number: Option<u32>,
}

impl PartialCase {
    /// Adds a file. It is refused if the case already has one in that role.
    fn add(&mut self, role: Role, path: PathBuf) -> Result<(), Refusal> {
        let slot = match role {
            Role::Image => &mut self.image,
            Role::Labels => &mut self.labels,
        };
        if let Some(other) = slot {
            let cause = format!("{} and {} are the same case", other.display(), path.display());
            return Err(Refusal::bad_data(cause, "remove one"));
        }
        *slot = Some(path);
        Ok(())
    }

    /// The finished case. It is refused if one of its files was not found.
    fn complete(self, name: String) -> Result<RawCase, Refusal> {
        let cause = match (self.image, self.labels) {
            (Some(image), Some(labels)) => {
                return Ok(RawCase { name, image, labels, kits_number: self.kits_number });
            }
            (Some(image), None) => format!("{} has no labels", image.display()),
            (None, Some(labels)) => format!("{} has no image", labels.display()),
            (None, None) => format!("{name} has no image"),
        };
        Err(Refusal::bad_data(cause, "add the missing file, or remove this one"))
    }
}

/// Finds files named `case_<number>/imaging` and `case_<number>/segmentation`, by case name.
fn find_kits_cases(inputs: &[PathBuf]) -> Result<BTreeMap<String, PartialCase>, Refusal> {
    let mut files = Vec::new();
    for input in inputs {
        files.extend(files_in(input)?);
    }
    let mut cases: BTreeMap<String, PartialCase> = BTreeMap::new();
    for path in files {
        let Some(number) = kits_number(&path) else {
            continue;
        };
        let role = match nifti_stem(&path).as_deref() {
            Some("imaging") => Role::Image,
            Some("segmentation") => Role::Labels,
            _ => continue,
        };
        let case = cases.entry(kits::case_name(number)).or_default();
        case.kits_number = Some(number);
        case.add(role, path)?;
    }
    Ok(cases)
}

/// The number of the KiTS19 case in whose folder a file lies. The test cases, which have higher
/// numbers and no labels, do not count.
fn kits_number(path: &Path) -> Option<u32> {
    let folder_name = file_name(path.parent()?);
    let number = folder_name.strip_prefix("case_")?.parse().ok()?;
    if number < kits::CASE_COUNT { Some(number) } else { None }
}

/// A folder of images and a folder of labels, in which a case's two files have the same name.
struct Folders {
    images: PathBuf,
    labels: PathBuf,
}

impl Folders {
    /// The two folders, if the inputs are those two or their parent.
    fn among(inputs: &[PathBuf]) -> Option<Self> {
        match inputs {
            [images, labels] => Some(Self { images: images.clone(), labels: labels.clone() }),
            [parent] => Self::inside(parent),
            _ => None,
        }
    }

    fn inside(parent: &Path) -> Option<Self> {
        for suffix in FOLDER_SUFFIXES {
            let images = parent.join(format!("images{suffix}"));
            if images.is_dir() {
                return Some(Self { images, labels: parent.join(format!("labels{suffix}")) });
            }
        }
        None
    }

    /// Finds the NIfTI files of both folders, by case name.
    fn find_cases(&self) -> Result<BTreeMap<String, PartialCase>, Refusal> {
        let mut cases: BTreeMap<String, PartialCase> = BTreeMap::new();
        for path in files_in(&self.images)? {
            if let Some(stem) = nifti_stem(&path) {
                let name = self.case_name_of_image(&stem).to_owned();
                cases.entry(name).or_default().add(Role::Image, path)?;
            }
        }
        for path in files_in(&self.labels)? {
            if let Some(name) = nifti_stem(&path) {
                cases.entry(name).or_default().add(Role::Labels, path)?;
            }
        }
        Ok(cases)
    }

    /// An image's stem without nnU-Net's suffix, unless there are labels with that very stem.
    fn case_name_of_image<'a>(&self, stem: &'a str) -> &'a str {
        let has_labels_with_stem =
            NIFTI_ENDINGS.iter().any(|ending| self.labels.join(format!("{stem}{ending}")).exists());
        if has_labels_with_stem {
            stem
        } else {
            stem.strip_suffix(FIRST_CHANNEL_SUFFIX).unwrap_or(stem)
        }
    }
}

/// A file's name without its NIfTI ending, in any letter case. It is `None` for other files.
fn nifti_stem(path: &Path) -> Option<String> {
    let name = file_name(path);
    let lowercase = name.to_ascii_lowercase();
    let ending = NIFTI_ENDINGS.into_iter().find(|ending| lowercase.ends_with(ending))?;
    Some(name[..name.len() - ending.len()].to_owned())
}
