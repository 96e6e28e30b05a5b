//! Facts about KiTS19, and about the way in which the reference prepares it.

/// The number of cases that have labels. They are numbered from 0.
pub const CASE_COUNT: u32 = 210;

/// The numbers of the cases that are held out for evaluation.
pub const EVAL_CASES: [u32; 42] = [
    0, 3, 5, 6, 12, 24, 34, 41, 44, 49, 52, 56, 61, 65, 66, 70, 76, 78, 80, 84, 86, 87, 92, 111,
    112, 125, 128, 138, 157, 160, 161, 162, 169, 171, 176, 185, 187, 189, 198, 203, 206, 207,
];

/// The number of classes: background, kidney and tumour.
pub const CLASSES: u32 = 3;

/// The size of a voxel after resampling, in millimetres.
pub const SPACING: [f64; 3] = [1.6, 1.2, 1.2];
/// The length to which a shorter side is padded, which is the side of a patch.
pub const MIN_SIDE: usize = 128;

/// The intensity to which lower ones are clamped, in Hounsfield units.
pub const MIN_INTENSITY: f32 = -79.0;
/// The intensity to which higher ones are clamped, in Hounsfield units.
pub const MAX_INTENSITY: f32 = 304.0;
/// The mean that is subtracted from the clamped intensities.
pub const MEAN_INTENSITY: f32 = 101.0;
/// The standard deviation by which they are then divided.
pub const INTENSITY_DEVIATION: f32 = 76.9;

/// The name of the case with this number.
pub fn case_name(number: u32) -> String {
    format!("case_{number:05}")
}

/// A sentence on the cases that are missing, if these names are some of KiTS19's but not all.
pub fn missing_cases<'a>(names: impl Iterator<Item = &'a str>) -> Option<String> {
    const MAX_NAMED: usize = 5;
    let mut missing: Vec<String> = (0..CASE_COUNT).map(case_name).collect();
    for name in names {
        let place = missing.iter().position(|official| official == name)?;
        missing.remove(place);
    }
    if missing.is_empty() {
        return None;
    }
    let first_few = missing[..missing.len().min(MAX_NAMED)].join(", ");
    Some(format!(
        "{} of KiTS19's {CASE_COUNT} cases are missing, starting with {first_few}",
        missing.len()
    ))
}
