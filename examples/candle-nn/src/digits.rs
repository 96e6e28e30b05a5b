//! Reads handwritten digits from a CSV file: 64 pixels from 0 to 16, and then the digit.

use std::path::Path;

use candle_core::{Device, Tensor};

use crate::Failure;

pub const PIXELS: usize = 64;
pub const CLASSES: usize = 10;
const DARKEST: f32 = 16.0;
/// Every so many-th image is held out.
const HELD_OUT_EVERY: usize = 5;

pub struct Digits {
    /// `[image, pixel]`, from 0 to 1.
    pub images: Tensor,
    pub labels: Tensor,
}

pub struct Split {
    pub training: Digits,
    pub held_out: Digits,
}

struct Image {
    pixels: Vec<f32>,
    label: u32,
}

pub fn read(path: &Path) -> Result<Split, Failure> {
    read_split(path).map_err(|error| format!("{}: {error}", path.display()).into())
}

fn read_split(path: &Path) -> Result<Split, Failure> {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).from_path(path)?;
    let mut training = Vec::new();
    let mut held_out = Vec::new();
    for (index, row) in reader.deserialize().enumerate() {
        let row: Vec<u8> = row?;
        if row.len() != PIXELS + 1 || usize::from(row[PIXELS]) >= CLASSES {
            return Err(format!("line {} is not {PIXELS} pixels and a digit", index + 1).into());
        }
        let pixels = row[..PIXELS].iter().map(|&pixel| f32::from(pixel) / DARKEST).collect();
        let image = Image { pixels, label: row[PIXELS].into() };
        if index % HELD_OUT_EVERY == 0 { held_out.push(image) } else { training.push(image) }
    }
    if training.is_empty() {
        return Err("there is no image to train on".into());
    }
    Ok(Split { training: stack(&training)?, held_out: stack(&held_out)? })
}

fn stack(images: &[Image]) -> candle_core::Result<Digits> {
    let pixels = images.iter().flat_map(|image| image.pixels.iter().copied()).collect();
    Ok(Digits {
        images: Tensor::from_vec(pixels, (images.len(), PIXELS), &Device::Cpu)?,
        labels: Tensor::from_iter(images.iter().map(|image| image.label), &Device::Cpu)?,
    })
}
