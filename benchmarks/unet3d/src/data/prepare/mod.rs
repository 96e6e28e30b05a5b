//! `data prepare unet3d`: from NIfTI files to the reference's `.npy` pairs.

mod convert;
mod inputs;
mod nifti;
mod orientation;
mod resample;

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;
use trainmark_harness::{DataProgress, Output, Preparation, Refusal};

use self::convert::convert;
use self::inputs::RawCase;
use self::nifti::Nifti;
use super::checks::check_same_sides;
use super::dataset::SPLIT_FILE;
use super::kits;

/// Of other data than KiTS19, one case in this many is held out. KiTS19 has the same share.
const HELD_OUT_EVERY: usize = 5;
/// The most cases that are converted at the same time, since each can take over a gigabyte.
const CASES_AT_ONCE: usize = 8;

/// Prepares a folder, and says what it holds.
pub fn prepare(request: &Preparation, progress: DataProgress) -> Result<String, Refusal> {
    let cases = inputs::find(&request.inputs)?;
    for case in &cases {
        check_headers(case)?;
    }
    let spacing = target_spacing(request, &cases[0])?;

    let output = open_output(request, &cases, spacing)?;
    convert_all(&cases, spacing, &output, progress)?;
    let held_out = held_out_names(&cases);
    if !output.has(SPLIT_FILE) {
        write_split_file(&output, &held_out)?;
    }
    output.finish()?;
    Ok(format!(
        "{} training and {} evaluation cases, with voxels of {spacing:.2?} mm",
        cases.len() - held_out.len(),
        held_out.len()
    ))
}

/// Checks that a case's labels lie on the same grid as its image.
fn check_headers(case: &RawCase) -> Result<(), Refusal> {
    let image = Nifti::open(&case.image)?;
    let labels = Nifti::open(&case.labels)?;
    check_same_sides(image.sides, labels.sides).map_err(Refusal::malformed(&case.labels))?;
    // For KiTS19, the reference takes the geometry from the image's header alone.
    if !case.is_from_kits() && !image.is_aligned_with(&labels) {
        let path = case.labels.display();
        return Err(Refusal::bad_data(
            format!("{path} has another orientation or voxel size than its image"),
            "resample the labels onto the grid of the image",
        ));
    }
    Ok(())
}

/// The size of a voxel after resampling: the one requested, or else the reference's for KiTS19, or
/// else that of the first case.
fn target_spacing(request: &Preparation, first_case: &RawCase) -> Result<[f64; 3], Refusal> {
    let spacing = if let Some(requested) = request.spacing {
        requested
    } else if first_case.is_from_kits() {
        kits::SPACING
    } else {
        Nifti::open(&first_case.image)?.spacing
    };
    if !spacing.iter().all(|&size| size.is_normal() && size > 0.0) {
        return Err(Refusal::bad_setting(
            format!("voxels cannot measure {spacing:?}"),
            "give --spacing three positive sizes",
        ));
    }
    Ok(spacing)
}

/// Opens the output folder, which may hold part of the work from an earlier attempt.
fn open_output(
    request: &Preparation,
    cases: &[RawCase],
    spacing: [f64; 3],
) -> Result<Output, Refusal> {
    let names: Vec<&str> = cases.iter().map(|case| case.name.as_str()).collect();
    let files: Vec<PathBuf> =
        cases.iter().flat_map(|case| [case.image.clone(), case.labels.clone()]).collect();
    // A folder resumes only if this text is the same as when it was begun.
    let settings = format!("unet3d {spacing:?} {names:?}");
    Output::open(&request.out, &settings, &files)
}

/// Converts the cases, [`CASES_AT_ONCE`] at a time.
fn convert_all(
    cases: &[RawCase],
    spacing: [f64; 3],
    output: &Output,
    progress: DataProgress,
) -> Result<(), Refusal> {
    let done = AtomicU64::new(0);
    for group in cases.chunks(CASES_AT_ONCE) {
        group.par_iter().try_for_each(|case| -> Result<(), Refusal> {
            convert(case, spacing, output)?;
            progress("resampling", done.fetch_add(1, Ordering::Relaxed) + 1, cases.len() as u64);
            Ok(())
        })?;
    }
    Ok(())
}

/// The names of the cases to evaluate on: the official ones of KiTS19, and every fifth of other
/// data. If there are fewer than five, it is the last.
fn held_out_names(cases: &[RawCase]) -> Vec<&str> {
    let every = HELD_OUT_EVERY.min(cases.len());
    let mut names = Vec::new();
    for (index, case) in cases.iter().enumerate() {
        let is_held_out = match case.kits_number {
            Some(number) => kits::EVAL_CASES.contains(&number),
            None => (index + 1).is_multiple_of(every),
        };
        if is_held_out {
            names.push(case.name.as_str());
        }
    }
    names
}

fn write_split_file(output: &Output, held_out: &[&str]) -> Result<(), Refusal> {
    output.write(SPLIT_FILE, |file| {
        for name in held_out {
            writeln!(file, "{name}")?;
        }
        Ok(())
    })
}
