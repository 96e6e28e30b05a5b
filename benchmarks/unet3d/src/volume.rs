//! A 3D array in row-major order.

use std::ops::Range;

pub type Region = [Range<usize>; 3];

#[derive(Clone, Debug, PartialEq)]
pub struct Volume<T> {
    pub sides: [usize; 3],
    pub values: Vec<T>,
}

/// Every position in row-major order.
pub fn positions([depth, height, width]: [usize; 3]) -> impl Iterator<Item = [usize; 3]> {
    (0..depth).flat_map(move |z| (0..height).flat_map(move |y| (0..width).map(move |x| [z, y, x])))
}

impl<T: Copy> Volume<T> {
    pub fn from_fn(sides: [usize; 3], mut value: impl FnMut([usize; 3]) -> T) -> Self {
        let mut values = Vec::with_capacity(sides.iter().product());
        positions(sides).for_each(|position| values.push(value(position)));
        Self { sides, values }
    }

    pub fn index(&self, [z, y, x]: [usize; 3]) -> usize {
        (z * self.sides[1] + y) * self.sides[2] + x
    }

    pub fn at(&self, position: [usize; 3]) -> T {
        self.values[self.index(position)]
    }

    /// Takes these positions along each axis: a crop, a flip, a repeated edge or a nearest neighbour.
    pub fn select(&self, picks: &[Vec<usize>; 3]) -> Self {
        Self::from_fn(picks.each_ref().map(Vec::len), |[z, y, x]| {
            self.at([picks[0][z], picks[1][y], picks[2][x]])
        })
    }

    /// Repeats the edges until it is at least this large. The smaller half goes in front.
    pub fn padded_to(self, least: [usize; 3]) -> Self {
        if (0..3).all(|axis| self.sides[axis] >= least[axis]) {
            return self;
        }
        self.select(&[0, 1, 2].map(|axis| {
            let (side, missing) = (self.sides[axis], least[axis].saturating_sub(self.sides[axis]));
            (0..side + missing).map(|i| i.saturating_sub(missing / 2).min(side - 1)).collect()
        }))
    }

    /// With its axes in the opposite order, which turns column-major data into row-major.
    pub fn transposed(&self) -> Self {
        Self::from_fn([self.sides[2], self.sides[1], self.sides[0]], |[z, y, x]| self.at([x, y, z]))
    }
}
