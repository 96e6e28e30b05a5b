//! Chooses where a training patch is cut: anywhere in its case, or on a piece of foreground.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use trainmark_nn::Draws;

use crate::volume::{AXES, Region, Volume};

/// The label of everything that is not foreground.
const BACKGROUND: u8 = 0;
/// The number of components of a class on which a patch may be placed, as in the reference.
const BOXES_PER_CLASS: usize = 2;

/// The largest bounding boxes of one class's connected components, the largest first.
pub type ClassBoxes = Vec<Region>;

/// The boxes of each foreground class that is present, in the order of the classes.
///
/// Two voxels are connected if they share a face.
pub fn foreground_boxes(mut labels: Volume<u8>) -> Vec<ClassBoxes> {
    let mut boxes_by_class: BTreeMap<u8, ClassBoxes> = BTreeMap::new();
    for index in 0..labels.values.len() {
        let class = labels.values[index];
        if class == BACKGROUND {
            continue;
        }
        let start = labels.position(index);
        let boxes = boxes_by_class.entry(class).or_default();
        boxes.push(erase_component(&mut labels, start));
        boxes.sort_by_key(|region| Reverse(region_size(region)));
        boxes.truncate(BOXES_PER_CLASS);
    }
    boxes_by_class.into_values().collect()
}

/// The number of voxels in a region.
fn region_size(region: &Region) -> usize {
    region.iter().map(|range| range.len()).product()
}

/// Flood-fills the component at `start` with background, and returns its bounding box.
fn erase_component(labels: &mut Volume<u8>, start: [usize; 3]) -> Region {
    let start_index = labels.index(start);
    let class = labels.values[start_index];
    labels.values[start_index] = BACKGROUND;

    let mut bounds = start.map(|index| index..index + 1);
    let mut to_visit = vec![start];
    while let Some(position) = to_visit.pop() {
        for axis in AXES {
            bounds[axis].start = bounds[axis].start.min(position[axis]);
            bounds[axis].end = bounds[axis].end.max(position[axis] + 1);
            for step in [-1, 1] {
                // A step back from 0 wraps round, and so fails the same test as one past the end.
                let mut neighbour = position;
                neighbour[axis] = position[axis].wrapping_add_signed(step);
                if neighbour[axis] < labels.sides[axis] && labels.at(neighbour) == class {
                    let index = labels.index(neighbour);
                    labels.values[index] = BACKGROUND;
                    to_visit.push(neighbour);
                }
            }
        }
    }
    bounds
}

/// A random region of a case for a patch. It lies on a random box of a random class, or anywhere if
/// no boxes are given. Along an axis that is shorter than the patch, it spans the whole case.
pub fn choose_region(
    case_sides: [usize; 3],
    patch_sides: [usize; 3],
    boxes: &[ClassBoxes],
    draws: &mut Draws,
) -> Region {
    let target = choose_box(boxes, draws);
    AXES.map(|axis| {
        let length = patch_sides[axis].min(case_sides[axis]);
        let last_start = case_sides[axis] - length;
        let start = match target {
            Some(target) => start_near(&target[axis], length, draws).min(last_start),
            None => draws.below(last_start),
        };
        start..start + length
    })
}

/// A random box of a random class, or `None` if there are no classes.
fn choose_box<'a>(boxes: &'a [ClassBoxes], draws: &mut Draws) -> Option<&'a Region> {
    let class_boxes = boxes.get(draws.below(boxes.len()))?;
    class_boxes.get(draws.below(class_boxes.len()))
}

/// A random start for a range of this length that contains `target`, or that lies within `target`
/// if that is the longer of the two.
fn start_near(target: &Range<usize>, length: usize, draws: &mut Draws) -> usize {
    if target.len() < length {
        target.start.saturating_sub(draws.below(length - target.len()))
    } else {
        target.start + draws.below(target.len() - length)
    }
}
