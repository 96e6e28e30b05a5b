//! Where a training patch is cut, and how it is augmented. The values are the reference's.

use std::collections::BTreeMap;

use rand::Rng;
use rand_distr::StandardNormal;
use trainmark_nn::Draws;

use super::Scan;
use crate::volume::{Region, Volume, positions};

const FLIP_CHANCE: f64 = 1.0 / 3.0;
const BRIGHTEN_CHANCE: f64 = 0.1;
/// The reference adds 1 to a factor from 0.7 to 1.3.
const BRIGHTEN_BY: [f64; 2] = [1.7, 2.3];
const NOISE_CHANCE: f64 = 0.1;
const MAX_NOISE: f64 = 0.1;

/// For each class that is present, the two largest bounding boxes of its face-connected components.
pub fn foreground_boxes(mut labels: Volume<u8>) -> Vec<Vec<Region>> {
    let mut boxes: BTreeMap<u8, Vec<Region>> = BTreeMap::new();
    positions(labels.sides).enumerate().for_each(|(index, start)| {
        let class = labels.values[index];
        if class != 0 {
            let largest = boxes.entry(class).or_default();
            largest.push(erase_component(&mut labels, start));
            largest.sort_by_key(|region| {
                std::cmp::Reverse(region.iter().map(|range| range.len()).product::<usize>())
            });
            largest.truncate(2);
        }
    });
    boxes.into_values().collect()
}

/// Returns its bounding box.
fn erase_component(labels: &mut Volume<u8>, start: [usize; 3]) -> Region {
    let (first, mut bounds, mut open) = (labels.index(start), start.map(|i| i..i + 1), vec![start]);
    let class = std::mem::take(&mut labels.values[first]);
    while let Some(at) = open.pop() {
        for axis in 0..3 {
            bounds[axis] = bounds[axis].start.min(at[axis])..bounds[axis].end.max(at[axis] + 1);
            for step in [-1, 1] {
                let mut next = at;
                next[axis] = at[axis].wrapping_add_signed(step);
                if next[axis] < labels.sides[axis] && labels.at(next) == class {
                    let index = labels.index(next);
                    labels.values[index] = 0;
                    open.push(next);
                }
            }
        }
    }
    bounds
}

/// Around one of the boxes, or anywhere if there are none. Along an axis shorter than the patch, it is all there is.
pub fn choose_region(
    sides: [usize; 3],
    patch: [usize; 3],
    boxes: &[Vec<Region>],
    draws: &mut Draws,
) -> Region {
    let around =
        boxes.get(draws.below(boxes.len())).map(|of_class| &of_class[draws.below(of_class.len())]);
    [0, 1, 2].map(|axis| {
        let (len, room) = (patch[axis].min(sides[axis]), sides[axis].saturating_sub(patch[axis]));
        let start = match around.map(|region| &region[axis]) {
            None => draws.below(room),
            Some(range) if range.len() < len => {
                range.start.saturating_sub(draws.below(len - range.len()))
            }
            Some(range) => range.start + draws.below(range.len() - len),
        };
        start.min(room)..start.min(room) + len
    })
}

pub fn augment(Scan { image, labels }: Scan, draws: &mut Draws) -> Scan {
    let picks = image.sides.map(|side| {
        if draws.chance(FLIP_CHANCE) { (0..side).rev().collect() } else { (0..side).collect() }
    });
    let (mut image, labels) = (image.select(&picks), labels.select(&picks));
    if draws.chance(BRIGHTEN_CHANCE) {
        let factor = draws.between(BRIGHTEN_BY[0], BRIGHTEN_BY[1]) as f32;
        image.values.iter_mut().for_each(|value| *value *= factor);
    }
    if draws.chance(NOISE_CHANCE) {
        let (deviation, mut rng) = (draws.between(0.0, MAX_NOISE) as f32, draws.seed().rng());
        image
            .values
            .iter_mut()
            .for_each(|value| *value += deviation * rng.sample::<f32, _>(StandardNormal));
    }
    Scan { image, labels }
}
