//! `data prepare unet3d`: from NIfTI files to the reference's `.npy` pairs.

mod inputs;
mod nifti;
mod resample;

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;
use trainmark_harness::{DataProgress, Output, Preparation, Refusal};

use self::inputs::RawCase;
use self::nifti::Nifti;
use super::dataset::{OFFICIAL_EVAL_CASES, OFFICIAL_LEAST_SIDE, SPLIT_FILE};
use super::{checked_image, checked_labels, checked_sides, npy};

const KITS_SPACING: [f64; 3] = [1.6, 1.2, 1.2];
const KITS_WINDOW: [f32; 2] = [-79.0, 304.0];
const KITS_MEAN_AND_DEVIATION: [f32; 2] = [101.0, 76.9];
const KITS_CLASSES: u32 = 3;
/// The share of KiTS19 that is held out.
const HELD_OUT_EVERY: usize = 5;
/// A raw case can take over a gigabyte.
const CASES_AT_ONCE: usize = 8;

pub fn prepare(request: &Preparation, progress: DataProgress) -> Result<String, Refusal> {
    let cases = inputs::find(&request.inputs)?;
    let spacings = cases.iter().map(check_headers).collect::<Result<Vec<_>, _>>()?;
    let spacing = request.spacing.unwrap_or(if cases[0].number.is_some() {
        KITS_SPACING
    } else {
        spacings[0]
    });
    if !spacing.iter().all(|&size| size.is_normal() && size > 0.0) {
        return Err(Refusal::new(
            format!("voxels cannot measure {spacing:?}"),
            "give --spacing three positive sizes",
        ));
    }
    let names = Vec::from_iter(cases.iter().map(|case| &case.name));
    let files: Vec<_> = cases.iter().flat_map(|case| case.files.clone()).collect();
    let (output, done) = (
        Output::open(&request.out, &format!("unet3d {spacing:?} {names:?}"), &files)?,
        AtomicU64::new(0),
    );
    for group in cases.chunks(CASES_AT_ONCE) {
        group.par_iter().try_for_each(|case| {
            convert(case, spacing, &output)?;
            progress("resampling", 1 + done.fetch_add(1, Ordering::Relaxed), cases.len() as u64);
            Ok(())
        })?;
    }
    let every = HELD_OUT_EVERY.min(cases.len());
    let is_held_out = |&(case, place): &(&RawCase, usize)| {
        case.number.map_or(place % every == 0, |number| OFFICIAL_EVAL_CASES.contains(&number))
    };
    let held_out: Vec<_> =
        cases.iter().zip(1..).filter(is_held_out).map(|(case, _)| &case.name).collect();
    if !output.has(SPLIT_FILE) {
        output.write(SPLIT_FILE, |file| {
            held_out.iter().try_for_each(|name| writeln!(file, "{name}"))
        })?;
    }
    output.finish()?;
    Ok(format!(
        "{} training and {} evaluation cases, with voxels of {spacing:.2?} mm",
        cases.len() - held_out.len(),
        held_out.len()
    ))
}

fn open(path: &Path) -> Result<Nifti, Refusal> {
    Nifti::open(path).map_err(Refusal::damaged(path))
}

/// Returns the image's spacing.
fn check_headers(RawCase { files, number, .. }: &RawCase) -> Result<[f64; 3], Refusal> {
    let (image, labels) = (open(&files[0])?, open(&files[1])?);
    if image.sides != labels.sides {
        return Err(Refusal::damaged(&files[1])(format!(
            "it has the shape {:?}, but its image has {:?}",
            labels.sides, image.sides
        )));
    }
    // For KiTS19 the reference looks at the image's header alone.
    if number.is_none() && !image.is_aligned_with(&labels) {
        let cause =
            format!("{} has another orientation or voxel size than its image", files[1].display());
        return Err(Refusal::new(cause, "resample the labels onto the grid of the image"));
    }
    Ok(image.spacing)
}

fn convert(case: &RawCase, spacing: [f64; 3], output: &Output) -> Result<(), Refusal> {
    let ([image_name, labels_name], [image_path, labels_path]) =
        (["x", "y"].map(|part| format!("{}_{part}.npy", case.name)), &case.files);
    if output.has(&image_name) && output.has(&labels_name) {
        return Ok(());
    }
    let (raw, is_kits) = (open(image_path)?, case.number.is_some());
    // The reference truncates, which would take a voxel off a volume whose spacing is right but for rounding.
    let side = |axis: usize| {
        (raw.spacing[axis] / spacing[axis] * raw.sides[axis] as f64
            + if is_kits { 0.0 } else { 0.5 }) as usize
    };
    let reversed = checked_sides(&[2, 1, 0].map(side)).map_err(|fault| {
        Refusal::new(
            format!("{}: once resampled, {fault}", image_path.display()),
            "give another --spacing",
        )
    })?;
    let (least, classes) =
        if is_kits { ([OFFICIAL_LEAST_SIDE; 3], KITS_CLASSES) } else { ([1; 3], 256) };

    let labels = open(labels_path)?
        .read_reversed()
        .and_then(|labels| Ok(checked_labels(labels, classes)?))
        .map_err(Refusal::damaged(labels_path))?;
    let labels = resample::nearest(&labels, reversed).transposed().padded_to(least);
    let image = raw
        .read_reversed()
        .and_then(|image| Ok(checked_image(image)?))
        .map_err(Refusal::damaged(image_path))?;
    let mut image = resample::trilinear(&image, reversed).transposed().padded_to(least);
    let ([low, high], [mean, deviation]) = if is_kits {
        (KITS_WINDOW, KITS_MEAN_AND_DEVIATION)
    } else {
        ([f32::MIN, f32::MAX], mean_and_deviation(&image.values))
    };
    image.values.iter_mut().for_each(|value| *value = (value.clamp(low, high) - mean) / deviation);
    output.write(&labels_name, |file| npy::write(file, &labels))?;
    output.write(&image_name, |file| npy::write(file, &image))
}

fn mean_and_deviation(values: &[f32]) -> [f32; 2] {
    let mean_of = |term: &dyn Fn(f64) -> f64| {
        values.iter().map(|&value| term(value.into())).sum::<f64>() / values.len() as f64
    };
    let mean = mean_of(&|value| value);
    [mean as f32, (mean_of(&|value| (value - mean).powi(2)).sqrt() as f32).max(f32::MIN_POSITIVE)]
}
