//! How a volume is cut into squares of 4×4, which are stacked along the remaining axis.

use std::ops::Range;

use crate::conv::Grid;

/// The side of a square of outputs.
const SQUARE: usize = 4;
/// The squares in one task. More would spill the L2 cache, and fewer reuse the filters too little.
const TASK_SQUARES: usize = 66;
/// An offset that no slice reaches, even after two of them are added.
const OUTSIDE: usize = usize::MAX / 4;

#[derive(Clone, Copy)]
pub(super) struct Tiling {
    samples: usize,
    sides: [usize; 3],
    /// The axis along which squares are stacked, and then their own two.
    pub axes: [usize; 3],
}

/// The squares at one place in consecutive planes.
#[derive(Clone)]
pub(super) struct Stack {
    sample: usize,
    /// The first voxel of each square, along the square's own two axes.
    corner: [usize; 2],
    pub planes: Range<usize>,
}

/// Where the voxels of a stack's squares lie in a batch of volumes.
pub(super) struct Places<const SIDE: usize> {
    /// The offsets in the volume's first plane. Those of voxels beyond its edge lie beyond any slice.
    pub offsets: [[usize; SIDE]; SIDE],
    pub plane_stride: usize,
}

impl Tiling {
    /// The tiling with the fewest squares.
    pub fn best(grid: Grid) -> Self {
        let Grid { samples, sides, .. } = grid;
        let tilings = [[0, 1, 2], [1, 0, 2], [2, 0, 1]].map(|axes| Self { samples, sides, axes });
        tilings.into_iter().min_by_key(Self::squares).expect("three tilings")
    }

    pub fn planes(&self) -> usize {
        self.sides[self.axes[0]]
    }

    /// The sides of a plane.
    fn plane_sides(&self) -> [usize; 2] {
        [self.sides[self.axes[1]], self.sides[self.axes[2]]]
    }

    pub fn squares(&self) -> usize {
        let [height, width] = self.plane_sides();
        self.samples * self.planes() * height.div_ceil(SQUARE) * width.div_ceil(SQUARE)
    }

    /// The stacks of each task. Every voxel is in exactly one, so tasks can write at the same time.
    pub fn tasks(&self) -> Vec<Vec<Stack>> {
        let [height, width] = self.plane_sides();
        let planes = self.planes();
        let planes_per_stack = planes.div_ceil(planes.div_ceil(TASK_SQUARES));
        let mut stacks = Vec::new();
        for sample in 0..self.samples {
            for first_plane in (0..planes).step_by(planes_per_stack) {
                let planes = first_plane..planes.min(first_plane + planes_per_stack);
                for row in (0..height).step_by(SQUARE) {
                    for column in (0..width).step_by(SQUARE) {
                        stacks.push(Stack {
                            sample,
                            corner: [row, column],
                            planes: planes.clone(),
                        });
                    }
                }
            }
        }
        stacks.chunks(TASK_SQUARES / planes_per_stack).map(<[Stack]>::to_vec).collect()
    }

    /// The places of a stack's outputs if `SIDE` is 4, or of its inputs if it is 6.
    ///
    /// The volumes may have a border. It is skipped, and counts as outside.
    pub fn places<const SIDE: usize>(
        &self,
        stack: &Stack,
        channels: usize,
        border: usize,
    ) -> Places<SIDE> {
        let [depth, height, width] = self.sides.map(|side| side + 2 * border);
        let strides = [height * width * channels, width * channels, channels];
        let origin = stack.sample * depth * strides[0] + border * strides.iter().sum::<usize>();
        let margin = (SIDE - SQUARE) / 2;
        let offsets_along = |axis: usize, corner: usize| -> [usize; SIDE] {
            std::array::from_fn(|index| match (corner + index).checked_sub(margin) {
                Some(place) if place < self.sides[axis] => place * strides[axis],
                _ => OUTSIDE,
            })
        };
        let rows = offsets_along(self.axes[1], stack.corner[0]);
        let columns = offsets_along(self.axes[2], stack.corner[1]);
        Places {
            offsets: rows.map(|row| columns.map(|column| origin + row + column)),
            plane_stride: strides[self.axes[0]],
        }
    }
}

#[test]
fn every_voxel_is_in_exactly_one_square() {
    for sides in [[1, 1, 1], [4, 8, 12], [5, 7, 3], [9, 4, 8], [8, 8, 133], [67, 4, 4]] {
        let grid = Grid { samples: 2, sides, channels: 1 };
        let tiling = Tiling::best(grid);
        let mut visits = vec![0; grid.elements()];
        for stack in tiling.tasks().concat() {
            let places = tiling.places::<SQUARE>(&stack, 1, 0);
            for plane in stack.planes {
                for &offset in places.offsets.as_flattened() {
                    if offset < OUTSIDE {
                        visits[offset + plane * places.plane_stride] += 1;
                    }
                }
            }
        }
        assert_eq!(visits, vec![1; grid.elements()], "{sides:?}");
    }
}
