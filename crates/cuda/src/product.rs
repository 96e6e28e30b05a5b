//! Matrix products.

use crate::driver::Operand;
use crate::{Array, Element, Real, Result, require};

/// One or more matrices of the same shape, that fill an array.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    array: &'a Array<Real>,
    rows: usize,
    columns: usize,
    is_transposed: bool,
}

impl Array<Real> {
    pub fn matrix(&self, columns: usize) -> Matrix<'_> {
        self.matrices(self.len() / columns, columns)
    }

    pub fn matrices(&self, rows: usize, columns: usize) -> Matrix<'_> {
        Matrix { array: self, rows, columns, is_transposed: false }
    }

    pub fn add_product(&self, a: Matrix, b: Matrix) -> Result<()> {
        a.multiply(b, self, 1.0)
    }
}

impl Array<f32> {
    pub fn add_product(&self, a: Matrix, b: Matrix) -> Result<()> {
        a.multiply(b, self, 1.0)
    }
}

impl Matrix<'_> {
    #[must_use]
    pub fn transposed(self) -> Self {
        Self { is_transposed: !self.is_transposed, ..self }
    }

    fn sides(self) -> [usize; 2] {
        if self.is_transposed { [self.columns, self.rows] } else { [self.rows, self.columns] }
    }

    fn count(self) -> usize {
        self.array.len().checked_div(self.rows * self.columns).unwrap_or(0)
    }

    fn operand(self) -> Operand {
        let Self { array, rows, columns, is_transposed } = self;
        Operand {
            address: array.address(),
            is_bf16: array.element_bytes() == 2,
            rows,
            columns,
            is_transposed,
        }
    }

    pub fn times(self, other: Matrix) -> Result<Array<Real>> {
        let product = self.array.gpu().uninit(self.count() * self.sides()[0] * other.sides()[1])?;
        self.multiply(other, &product, 0.0).map(|()| product)
    }

    fn multiply<T: Element>(self, other: Matrix, result: &Array<T>, kept: f32) -> Result<()> {
        let ([rows, inner], [other_inner, columns], count) =
            (self.sides(), other.sides(), self.count());
        let lengths = [rows * inner, inner * columns, rows * columns].map(|len| count * len);
        let fits = count > 0
            && inner == other_inner
            && lengths == [self.array.len(), other.array.len(), result.len()];
        require(fits, "a product")?;
        let (address, is_bf16) = (result.address(), result.element_bytes() == 2);
        let target = Operand { address, is_bf16, rows, columns, is_transposed: false };
        result.gpu().driver()?.multiply([self.operand(), other.operand(), target], count, kept)
    }
}
