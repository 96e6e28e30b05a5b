//! Where points come from: the published figures, or a user's file.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

/// The epochs or samples that some reference runs needed at one batch size.
#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct Point {
    pub batch_size: u64,
    pub values: Vec<f64>,
}

#[derive(Deserialize)]
struct Catalogue {
    points: Vec<Listing>,
}

#[derive(Deserialize)]
struct Listing {
    ruleset: String,
    benchmark: String,
    batch_size: u64,
    values: Vec<f64>,
}

static OFFICIAL: LazyLock<Catalogue> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../official.json")).expect("tested to be well formed")
});

/// The published points, by the ruleset's canonical name (`1.0.0`, `hpc-2.0.0`). May be empty.
pub fn official(ruleset: &str, benchmark: &str) -> Vec<Point> {
    (OFFICIAL.points.iter())
        .filter(|listing| listing.ruleset == ruleset && listing.benchmark == benchmark)
        .map(|listing| Point { batch_size: listing.batch_size, values: listing.values.clone() })
        .collect()
}

/// The points of a benchmark's mini preset, from the runs in the repository's `logs` folder. May be empty.
pub fn mini(benchmark: &str) -> Vec<Point> {
    let json = match benchmark {
        "bert" => include_str!("../mini/bert.json"),
        "dlrm" => include_str!("../mini/dlrm.json"),
        "llama31_8b" => include_str!("../mini/llama31_8b.json"),
        "rnnt" => include_str!("../mini/rnnt.json"),
        "unet3d" => include_str!("../mini/unet3d.json"),
        _ => return Vec::new(),
    };
    parse_custom(json, 1).unwrap_or_default()
}

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("the file holds no RCP")]
    Empty,
    #[error("RCP `{name}` needs a positive `BS` and at least {needed} positive values")]
    Unusable { name: String, needed: usize },
}

#[derive(Deserialize)]
struct CustomPoint {
    #[serde(rename = "BS")]
    batch_size: u64,
    #[serde(rename = "Epochs to converge", alias = "samples to converge")]
    values: Vec<f64>,
}

/// Reads a file in the format of `--custom_rcps`, for a benchmark that drops `trim` runs at each end.
pub fn parse_custom(json: &str, trim: usize) -> Result<Vec<Point>, FileError> {
    let file: BTreeMap<String, CustomPoint> = serde_json::from_str(json)?;
    if file.is_empty() {
        return Err(FileError::Empty);
    }
    // One value to average, and one more so that the t-test always has a degree of freedom.
    let needed = 2 * trim + 2;
    file.into_iter()
        .map(|(name, CustomPoint { batch_size, values })| {
            if batch_size == 0 || values.len() < needed || values.iter().any(|&value| value <= 0.0)
            {
                return Err(FileError::Unusable { name, needed });
            }
            Ok(Point { batch_size, values })
        })
        .collect()
}
