//! A 3D array in row-major order.

use std::ops::Range;

/// The three axes, for mapping over: depth, height and width.
pub const AXES: [usize; 3] = [0, 1, 2];

/// A box within a volume, as a range of indices along each axis.
pub type Region = [Range<usize>; 3];

/// A list of indices along each axis, for [`Volume::select`].
pub type Selection = [Vec<usize>; 3];

/// A 3D array. A position in it is `[z, y, x]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Volume<T> {
    /// Its depth, height and width.
    pub sides: [usize; 3],
    /// Its voxels, with `x` changing fastest.
    pub values: Vec<T>,
}

/// The number of voxels in a volume with these sides.
pub fn voxel_count(sides: [usize; 3]) -> usize {
    sides.iter().product()
}

/// Every position in a volume with these sides, in row-major order.
pub fn positions([depth, height, width]: [usize; 3]) -> impl Iterator<Item = [usize; 3]> {
    (0..depth).flat_map(move |z| (0..height).flat_map(move |y| (0..width).map(move |x| [z, y, x])))
}

impl<T: Copy> Volume<T> {
    /// Calls `value` for each position, in row-major order.
    pub fn from_fn(sides: [usize; 3], mut value: impl FnMut([usize; 3]) -> T) -> Self {
        let [depth, height, width] = sides;
        let mut values = Vec::with_capacity(voxel_count(sides));
        for z in 0..depth {
            for y in 0..height {
                values.extend((0..width).map(|x| value([z, y, x])));
            }
        }
        Self { sides, values }
    }

    /// The index in `values` of a position.
    pub fn index(&self, [z, y, x]: [usize; 3]) -> usize {
        let [_, height, width] = self.sides;
        (z * height + y) * width + x
    }

    /// The position of an index in `values`.
    pub fn position(&self, index: usize) -> [usize; 3] {
        let [_, height, width] = self.sides;
        [index / width / height, index / width % height, index % width]
    }

    /// The voxel at a position.
    pub fn at(&self, position: [usize; 3]) -> T {
        self.values[self.index(position)]
    }

    /// A new volume of the voxels with these indices along each axis.
    ///
    /// Indices may come in any order and may repeat, so this can crop, turn, pad or resize.
    pub fn select(&self, selection: &Selection) -> Self {
        let [planes, lines, columns] = selection;
        let sides = [planes.len(), lines.len(), columns.len()];
        Self::from_fn(sides, |[z, y, x]| self.at([planes[z], lines[y], columns[x]]))
    }

    /// Reverses the order of the voxels along one axis.
    pub fn flip(&mut self, axis: usize) {
        // The volume is a series of blocks, each with one slice for every index along the axis.
        let slice_len: usize = self.sides[axis + 1..].iter().product();
        for block in self.values.chunks_exact_mut(self.sides[axis] * slice_len) {
            if slice_len == 1 {
                block.reverse();
                continue;
            }
            let (front, back) = block.split_at_mut(self.sides[axis] / 2 * slice_len);
            let from_the_end = back.rchunks_exact_mut(slice_len);
            for (first, last) in front.chunks_exact_mut(slice_len).zip(from_the_end) {
                first.swap_with_slice(last);
            }
        }
    }

    /// Pads each side that is shorter than `min_sides` at both ends, by repeating the edge.
    pub fn padded_to(self, min_sides: [usize; 3]) -> Self {
        if AXES.iter().all(|&axis| self.sides[axis] >= min_sides[axis]) {
            return self;
        }
        self.select(&AXES.map(|axis| edge_padded_indices(self.sides[axis], min_sides[axis])))
    }

    /// A copy with the axes in the opposite order, which turns column-major data into row-major.
    pub fn transposed(&self) -> Self {
        let [depth, height, width] = self.sides;
        Self::from_fn([width, height, depth], |[z, y, x]| self.at([x, y, z]))
    }
}

/// The indices that pad one axis to `min_side`. If the padding is odd, less of it goes in front.
fn edge_padded_indices(side: usize, min_side: usize) -> Vec<usize> {
    let padding = min_side.saturating_sub(side);
    let front = padding / 2;
    (0..side + padding).map(|index| index.saturating_sub(front).min(side - 1)).collect()
}

#[test]
fn a_flip_is_a_selection_in_reverse() {
    let volume = Volume::from_fn([3, 4, 5], |position| position);
    for axis in AXES {
        let mut selection = volume.sides.map(|side| Vec::from_iter(0..side));
        selection[axis].reverse();
        let mut flipped = volume.clone();
        flipped.flip(axis);
        assert_eq!(flipped, volume.select(&selection));
    }
}
