//! Matrix products.

use crate::driver::{Operand, Product};
use crate::{Array, Element, Precision, Real, Result, require};

/// cuBLAS's fast kernels for tensor cores need rows of whole multiples of so many elements.
const ALIGNMENT: usize = 8;
/// A product of fewer multiplications is over sooner than its padding would be.
const SMALLEST_PADDED: usize = 1 << 18;

/// One or more matrices of the same shape, that fill an array.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    array: &'a Array<Real>,
    rows: usize,
    columns: usize,
    /// The elements from the start of one matrix to that of the next.
    stride: usize,
    count: usize,
    is_transposed: bool,
}

/// The sides of a product of `[rows, inner]` and `[inner, columns]`.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Sides {
    rows: usize,
    inner: usize,
    columns: usize,
}

impl Array<Real> {
    /// Takes the array as one matrix, row by row.
    pub fn matrix(&self, columns: usize) -> Matrix<'_> {
        self.matrices(self.len() / columns, columns)
    }

    /// Takes the array as matrices of this shape, one after the other.
    pub fn matrices(&self, rows: usize, columns: usize) -> Matrix<'_> {
        self.spaced_matrices(rows, columns, rows * columns)
    }

    /// As [`matrices`](Self::matrices), with each starting `stride` elements after the one before.
    /// The array ends with the last.
    pub fn spaced_matrices(&self, rows: usize, columns: usize, stride: usize) -> Matrix<'_> {
        let before_last = self.len().checked_sub(rows * columns);
        let count = before_last.and_then(|len| len.checked_div(stride)).map_or(0, |gaps| gaps + 1);
        Matrix { array: self, rows, columns, stride, count, is_transposed: false }
    }

    /// Adds `a · b` to this array.
    pub fn add_product(&self, a: Matrix, b: Matrix) -> Result<()> {
        a.multiply(b, self, 1.0)
    }
}

impl Array<f32> {
    /// Adds `a · b` to this array.
    pub fn add_product(&self, a: Matrix, b: Matrix) -> Result<()> {
        a.multiply(b, self, 1.0)
    }
}

impl Matrix<'_> {
    /// Each matrix with its rows as columns. Nothing is moved.
    #[must_use]
    pub fn transposed(self) -> Self {
        Self { is_transposed: !self.is_transposed, ..self }
    }

    /// One matrix, as if it were there so many times.
    #[must_use]
    pub fn repeated(self, count: usize) -> Self {
        Self { stride: 0, count, ..self }
    }

    /// The product of each matrix with its partner in `other`.
    pub fn times(self, other: Matrix) -> Result<Array<Real>> {
        let [rows, _] = self.sides();
        let [_, columns] = other.sides();
        let product = self.array.gpu().uninit(self.count * rows * columns)?;
        self.multiply(other, &product, 0.0)?;
        Ok(product)
    }

    /// The rows and columns that a product sees.
    fn sides(self) -> [usize; 2] {
        if self.is_transposed { [self.columns, self.rows] } else { [self.rows, self.columns] }
    }

    fn fills_its_array(self) -> bool {
        let len = self.rows * self.columns;
        self.count > 0 && len > 0 && self.array.len() == (self.count - 1) * self.stride + len
    }

    fn operand(self) -> Operand {
        let Self { array, rows, columns, stride, is_transposed, .. } = self;
        let is_bf16 = array.element_bytes() == 2;
        Operand { address: array.address(), is_bf16, rows, columns, stride, is_transposed }
    }

    /// `result = self · other + kept · result`
    fn multiply<T: Element>(self, other: Matrix, result: &Array<T>, kept: f32) -> Result<()> {
        let [rows, inner] = self.sides();
        let [other_inner, columns] = other.sides();
        let fits = self.fills_its_array()
            && other.fills_its_array()
            && self.count == other.count
            && inner == other_inner
            && result.len() == self.count * rows * columns;
        require(fits, "a product")?;

        let sides = Sides { rows, inner, columns };
        let padded = self.padded_sides(other, sides);
        if padded != sides {
            return self.multiply_padded(other, result, kept, padded);
        }
        let target = Operand {
            address: result.address(),
            is_bf16: result.element_bytes() == 2,
            rows,
            columns,
            stride: rows * columns,
            is_transposed: false,
        };
        result.gpu().driver()?.multiply(Product {
            left: self.operand(),
            right: other.operand(),
            result: target,
            count: self.count,
            kept,
        })
    }

    /// The sides with which the stored rows of all three matrices suit the tensor cores.
    fn padded_sides(self, other: Matrix, sides: Sides) -> Sides {
        let Sides { rows, inner, columns } = sides;
        let has_tensor_cores = self.array.gpu().precision() != Precision::F32;
        if !has_tensor_cores || self.count > 1 || rows * inner * columns < SMALLEST_PADDED {
            return sides;
        }
        let padded_if = |is_row_length: bool, side: usize| {
            if is_row_length { side.next_multiple_of(ALIGNMENT) } else { side }
        };
        Sides {
            rows: padded_if(self.is_transposed, rows),
            inner: padded_if(!self.is_transposed || other.is_transposed, inner),
            columns: padded_if(true, columns),
        }
    }

    fn multiply_padded<T: Element>(
        self,
        other: Matrix,
        result: &Array<T>,
        kept: f32,
        padded: Sides,
    ) -> Result<()> {
        let left = self.padded_to([padded.rows, padded.inner])?;
        let right = other.padded_to([padded.inner, padded.columns])?;
        let [_, columns] = other.sides();
        if result.len() == padded.rows * padded.columns {
            return left.matrix().multiply(right.matrix(), result, kept);
        }
        let padded_result = result.gpu().uninit(padded.rows * padded.columns)?;
        if kept != 0.0 {
            padded_result.resize_from(padded.columns, result, columns)?;
        }
        left.matrix().multiply(right.matrix(), &padded_result, kept)?;
        result.resize_from(columns, &padded_result, padded.columns)
    }

    /// `sides` are those that a product sees. It is the same memory if they are its own.
    fn padded_to(self, sides: [usize; 2]) -> Result<Padded> {
        let columns = sides[usize::from(!self.is_transposed)];
        let mut array = self.array.clone();
        if sides != self.sides() {
            array = self.array.gpu().uninit(sides[0] * sides[1])?;
            array.resize_from(columns, self.array, self.columns)?;
        }
        Ok(Padded { array, columns, is_transposed: self.is_transposed })
    }
}

/// A matrix with zeros added below it and beside it.
struct Padded {
    array: Array<Real>,
    columns: usize,
    is_transposed: bool,
}

impl Padded {
    fn matrix(&self) -> Matrix<'_> {
        Matrix { is_transposed: self.is_transposed, ..self.array.matrix(self.columns) }
    }
}
