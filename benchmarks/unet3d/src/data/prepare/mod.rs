//! `data prepare unet3d`: from NIfTI files to the reference's `.npy` pairs.

mod convert;
mod inputs;
mod nifti;
mod orientation;
mod resample;

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use trainmark_harness::{DataProgress, Forecast, Output, Preparation, Refusal, SetFaults, Workers};

use self::convert::convert;
use self::inputs::RawCase;
use self::nifti::Nifti;
use super::checks::check_same_sides;
use super::dataset::SPLIT_FILE;
use super::kits;
use crate::volume::{AXES, voxel_count};

/// Of other data than KiTS19, one case in this many is held out. KiTS19 has the same share.
const HELD_OUT_EVERY: usize = 5;
/// The memory for each voxel of a raw case, and of the resampled one, while it is converted.
const MEMORY_PER_VOXEL: f64 = 9.0;
/// The size of a prepared voxel: its intensity and its label.
const DISK_PER_VOXEL: f64 = 5.0;
/// The raw and the resampled voxels that one core gets through in a second. docs/performance.md has
/// the method.
const VOXELS_PER_SECOND: f64 = 30e6;

/// The cases of a request, whose headers have been checked.
struct Job {
    cases: Vec<RawCase>,
    /// The size of a voxel after resampling.
    spacing: [f64; 3],
    /// The size of each case.
    voxels: Vec<Voxels>,
}

#[derive(Clone, Copy)]
struct Voxels {
    raw: f64,
    resampled: f64,
}

impl Job {
    fn new(request: &Preparation) -> Result<Self, Refusal> {
        request.allow_only(&["--spacing"])?;
        let cases = inputs::find(&request.inputs)?;
        let spacing = target_spacing(request, &cases[0])?;
        let mut voxels = Vec::new();
        for case in &cases {
            let image = check_headers(case)?;
            let raw = voxel_count(image.sides) as f64;
            let growth: f64 =
                AXES.iter().map(|&axis| image.spacing[axis] / spacing[axis]).product();
            voxels.push(Voxels { raw, resampled: growth * raw });
        }
        Ok(Self { cases, spacing, voxels })
    }

    /// The memory that the largest case needs.
    fn bytes_per_worker(&self) -> f64 {
        let sizes = self.voxels.iter().map(|voxels| voxels.raw + voxels.resampled);
        MEMORY_PER_VOXEL * sizes.fold(1.0, f64::max)
    }

    fn workers(&self) -> Workers {
        Workers::fitting(self.cases.len(), self.bytes_per_worker())
    }
}

/// Estimates the cost from the headers, and judges the cases as a set.
pub fn forecast(request: &Preparation) -> Result<Forecast, Refusal> {
    let job = Job::new(request)?;
    let held_out = held_out_names(&job.cases);
    let images = |wants_held_out: bool| -> Vec<PathBuf> {
        let cases = job
            .cases
            .iter()
            .filter(|case| held_out.contains(&case.name.as_str()) == wants_held_out);
        cases.map(|case| case.image.clone()).collect()
    };
    let mut faults = SetFaults::of_equal_files(&images(false), &images(true))?;
    if let Some(remark) = kits::missing_cases(job.cases.iter().map(|case| case.name.as_str())) {
        faults.add_remark(remark);
    }
    if held_out.is_empty() || held_out.len() == job.cases.len() {
        faults
            .add_remark("a run needs cases in both sets, and one of them will be empty".to_owned());
    }

    let workers = job.workers().count() as f64;
    let raw: f64 = job.voxels.iter().map(|voxels| voxels.raw).sum();
    let resampled: f64 = job.voxels.iter().map(|voxels| voxels.resampled).sum();
    let mut forecast = Forecast::default();
    forecast.seconds = (raw + resampled) / VOXELS_PER_SECOND / workers;
    forecast.memory_bytes = workers * job.bytes_per_worker();
    forecast.disk_bytes = DISK_PER_VOXEL * resampled;
    forecast.warnings = faults.sentences();
    Ok(forecast)
}

/// Prepares a folder, and says what it holds.
pub fn prepare(request: &Preparation, progress: DataProgress) -> Result<String, Refusal> {
    let job = Job::new(request)?;
    let Job { cases, spacing, .. } = &job;
    let output = open_output(request, cases, *spacing)?;
    let done = AtomicU64::new(0);
    job.workers().for_each(cases.iter(), |case| {
        convert(case, *spacing, &output)?;
        progress("resampling", done.fetch_add(1, Ordering::Relaxed) + 1, cases.len() as u64);
        Ok(())
    })?;
    let held_out = held_out_names(cases);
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

/// Checks that a case's labels lie on the same grid as its image, and returns the image.
fn check_headers(case: &RawCase) -> Result<Nifti, Refusal> {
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
    Ok(image)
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
