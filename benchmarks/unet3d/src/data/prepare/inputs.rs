//! Pairs the raw images with their labels.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use trainmark_harness::{Refusal, file_name, files_in};

use crate::data::dataset::{OFFICIAL_CASES, official_name};

const KITS_FILES: [&str; 2] = ["imaging", "segmentation"];
const OWN_FOLDERS: [[&str; 2]; 2] = [["images", "labels"], ["imagesTr", "labelsTr"]];

pub struct RawCase {
    pub name: String,
    /// The image and its labels.
    pub files: [PathBuf; 2],
    /// Its number, if it is from KiTS19.
    pub number: Option<u32>,
}

fn stem(path: &Path) -> Option<String> {
    let name = file_name(path);
    let ending = [".nii.gz", ".nii"]
        .into_iter()
        .find(|ending| name.to_ascii_lowercase().ends_with(ending))?;
    Some(name[..name.len() - ending.len()].to_owned())
}

pub fn find(inputs: &[PathBuf]) -> Result<Vec<RawCase>, Refusal> {
    let mut found: BTreeMap<(String, Option<u32>), [Option<PathBuf>; 2]> = BTreeMap::new();
    let mut add = |key, role: usize, path: PathBuf| match found.entry(key).or_default()[role]
        .replace(path.clone())
    {
        Some(other) => Err(Refusal::new(
            format!("{} and {} are the same case", other.display(), path.display()),
            "remove one",
        )),
        None => Ok(()),
    };
    let mut is_kits = false;
    for path in inputs.iter().map(|input| files_in(input)).collect::<Result<Vec<_>, _>>()?.concat()
    {
        let number = path
            .parent()
            .and_then(|folder| file_name(folder).strip_prefix("case_")?.parse().ok())
            .filter(|&number| number < OFFICIAL_CASES);
        if let Some((number, role)) =
            number.zip(KITS_FILES.iter().position(|&name| stem(&path).as_deref() == Some(name)))
        {
            is_kits = true;
            add((official_name(number), Some(number)), role, path)?;
        }
    }
    let folders = match inputs {
        _ if is_kits => None,
        [images, labels] => Some([images.clone(), labels.clone()]),
        [root] => OWN_FOLDERS
            .map(|names| names.map(|name| root.join(name)))
            .into_iter()
            .find(|folders| folders[0].is_dir()),
        _ => None,
    };
    for (role, folder) in folders.iter().flatten().enumerate() {
        for (name, path) in
            files_in(folder)?.into_iter().filter_map(|path| Some((stem(&path)?, path)))
        {
            // nnU-Net numbers the channels of an image.
            let is_channel = role == 0
                && !["nii", "nii.gz"].iter().any(|ending| {
                    folders
                        .as_ref()
                        .is_some_and(|folders| folders[1].join(format!("{name}.{ending}")).exists())
                });
            add(
                (
                    name.strip_suffix("_0000").filter(|_| is_channel).unwrap_or(&name).to_owned(),
                    None,
                ),
                role,
                path,
            )?;
        }
    }
    if found.is_empty() {
        return Err(Refusal::new(
            "the inputs hold no NIfTI cases",
            "give KiTS19's data folder, or a folder of images and then one of labels",
        ));
    }
    let pair = |((name, number), files): (_, [Option<PathBuf>; 2])| match files {
        [Some(image), Some(labels)] => Ok(RawCase { name, files: [image, labels], number }),
        [image, labels] => {
            let lacking = if image.is_some() { "labels" } else { "image" };
            Err(Refusal::new(
                format!("{} has no {lacking}", image.or(labels).unwrap_or_default().display()),
                "add the missing file, or remove this one",
            ))
        }
    };
    found.into_iter().map(pair).collect()
}
