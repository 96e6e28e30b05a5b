//! The JSON of `trials`.

use std::borrow::Cow;
use std::path::PathBuf;

use serde::Serialize;
use trainmark_results::{PackageReport, SetReport};

use super::summary::Set;
use super::{FORMAT_VERSION, Verdict, text_of};

/// How one benchmark's campaign ended.
pub struct CampaignEnd {
    /// The benchmark's name.
    pub benchmark: String,
    /// The run folder.
    pub folder: PathBuf,
    /// The set, if all of its runs were made, or else why they were not.
    pub set: Result<SetReport, String>,
}

impl CampaignEnd {
    /// Whether it ended with a valid score, even a provisional one.
    pub fn is_scored(&self) -> bool {
        self.set.as_ref().is_ok_and(SetReport::has_sound_score)
    }
}

#[derive(Serialize)]
pub(super) struct Trials<'a> {
    version: u32,
    verdict: Verdict,
    sets: Vec<Set<'a>>,
    unfinished: Vec<Unfinished<'a>>,
    package: Option<Package<'a>>,
}

#[derive(Serialize)]
struct Unfinished<'a> {
    benchmark: &'a str,
    path: Cow<'a, str>,
    reason: &'a str,
}

#[derive(Serialize)]
struct Package<'a> {
    path: Cow<'a, str>,
    verdict: Verdict,
}

impl<'a> Trials<'a> {
    pub fn of(campaigns: &'a [CampaignEnd], package: Option<&'a PackageReport>) -> Self {
        let mut sets = Vec::new();
        let mut unfinished = Vec::new();
        for CampaignEnd { benchmark, folder, set } in campaigns {
            match set {
                Ok(set) => sets.push(Set::of(set)),
                Err(reason) => {
                    unfinished.push(Unfinished { benchmark, path: text_of(folder), reason })
                }
            }
        }
        let all_scored = campaigns.iter().all(CampaignEnd::is_scored);
        Self {
            version: FORMAT_VERSION,
            verdict: Verdict::of(all_scored && package.is_none_or(PackageReport::passes)),
            sets,
            unfinished,
            package: package.map(|package| Package {
                path: text_of(&package.path),
                verdict: Verdict::of(package.passes()),
            }),
        }
    }
}
