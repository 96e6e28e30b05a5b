//! How a volume is cut into squares of 4×4, which are stacked along the remaining axis.

use std::ops::Range;

use crate::conv::Grid;

/// The rows of the products in one task. More would spill the L2 cache, and fewer reuse the filters too little.
const TASK_ROWS: usize = 66;
/// An offset that no slice reaches.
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
    corner: [usize; 2],
    pub planes: Range<usize>,
}

/// Where the voxels of a stack's squares lie in a volume.
pub(super) struct Places<const SIDE: usize> {
    /// In the first plane of the volume. Those beyond its edge lie beyond any slice.
    pub offsets: [[usize; SIDE]; SIDE],
    pub plane_stride: usize,
}

impl Tiling {
    /// The one with the fewest squares.
    pub fn best(Grid { samples, sides, .. }: Grid) -> Self {
        let tilings = [[0, 1, 2], [1, 0, 2], [2, 0, 1]].map(|axes| Self { samples, sides, axes });
        tilings.into_iter().min_by_key(Self::squares).expect("three tilings")
    }

    pub fn planes(&self) -> usize {
        self.sides[self.axes[0]]
    }

    fn across(&self) -> [usize; 2] {
        [1, 2].map(|axis| self.sides[self.axes[axis]].div_ceil(4))
    }

    pub fn squares(&self) -> usize {
        self.samples * self.planes() * self.across()[0] * self.across()[1]
    }

    pub fn tasks(&self) -> Vec<Vec<Stack>> {
        let (planes, [down, across], mut stacks) = (self.planes(), self.across(), Vec::new());
        let height = planes.div_ceil(planes.div_ceil(TASK_ROWS));
        for (sample, start) in (0..self.samples)
            .flat_map(|sample| (0..planes).step_by(height).map(move |start| (sample, start)))
        {
            stacks.extend((0..down * across).map(|index| Stack {
                sample,
                corner: [4 * (index / across), 4 * (index % across)],
                planes: start..planes.min(start + height),
            }));
        }
        stacks.chunks(TASK_ROWS / height).map(<[Stack]>::to_vec).collect()
    }

    /// A side of 6 takes in the voxels around the square. The volume may have a border, which is not used.
    pub fn places<const SIDE: usize>(
        &self,
        stack: &Stack,
        channels: usize,
        border: usize,
    ) -> Places<SIDE> {
        let [depth, height, width] = self.sides.map(|side| side + 2 * border);
        let strides = [height * width * channels, width * channels, channels];
        let origin = stack.sample * depth * strides[0] + border * strides.iter().sum::<usize>();
        let [rows, columns] = [0, 1].map(|which| {
            let axis = self.axes[1 + which];
            std::array::from_fn::<_, SIDE, _>(|index| {
                let at = (stack.corner[which] + index).wrapping_sub((SIDE - 4) / 2);
                if at < self.sides[axis] { at * strides[axis] } else { OUTSIDE }
            })
        });
        Places {
            offsets: rows.map(|row| columns.map(|column| origin + row + column)),
            plane_stride: strides[self.axes[0]],
        }
    }
}
