//! Cases of noise with one organ, for timing the loader and the model without the real data.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use npyz::AutoSerialize;
use trainmark_nn::Seed;

use super::case::{IMAGE_SUFFIX, LABELS_SUFFIX};
use super::dataset::SPLIT_FILE;
use super::npy;
use crate::config::UnetConfig;
use crate::volume::{AXES, Volume};

const TRAIN_CASES: usize = 2;

/// About the range of normalised real intensities.
const BOUND: f64 = 2.0;

/// Writes cases to train on, of twice a patch's sides, and smaller ones to evaluate on.
pub fn write_generated(folder: &Path, config: &UnetConfig, eval_cases: usize) -> io::Result<()> {
    let patch = config.patch_sides();
    for index in 0..TRAIN_CASES {
        write_case(folder, &format!("train_{index}"), patch.map(|side| 2 * side), config.classes)?;
    }
    let mut held_out = String::new();
    for index in 0..eval_cases {
        let name = format!("eval_{index}");
        write_case(folder, &name, patch.map(|side| 3 * side / 2), config.classes)?;
        held_out += &format!("{name}\n");
    }
    fs::write(folder.join(SPLIT_FILE), held_out)
}

fn write_case(folder: &Path, name: &str, sides: [usize; 3], classes: u32) -> io::Result<()> {
    let mut draws = Seed::new(0).named(name).draws();
    let image = Volume::from_fn(sides, |_| draws.between(-BOUND, BOUND) as f32);
    // Class c is a box in the middle, whose sides are those of the case over 2^(c + 1).
    let labels = Volume::from_fn(sides, |voxel| {
        let is_inside = |class: &u32| {
            let is_near = |&axis: &usize| {
                voxel[axis].abs_diff(sides[axis] / 2) < sides[axis].unbounded_shr(class + 2)
            };
            AXES.iter().all(is_near)
        };
        (1..classes).take_while(is_inside).count() as u8
    });
    write_volume(&folder.join(format!("{name}{IMAGE_SUFFIX}")), &image)?;
    write_volume(&folder.join(format!("{name}{LABELS_SUFFIX}")), &labels)
}

fn write_volume<T: AutoSerialize + Copy>(path: &Path, volume: &Volume<T>) -> io::Result<()> {
    let mut file = BufWriter::new(File::create_new(path)?);
    npy::write(&mut file, volume)?;
    file.flush()
}
