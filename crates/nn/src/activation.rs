//! What passes from op to op.

use candle_core::{DType, Device, Shape, Tensor};

use crate::Result;
use crate::cuda::Value;
use crate::error::bail;

/// A tensor with the way back to the parameters, wherever those live.
#[derive(Clone)]
pub struct Activation(Place);

#[derive(Clone)]
enum Place {
    Host(Tensor),
    Gpu(Value),
}

impl From<Tensor> for Activation {
    fn from(tensor: Tensor) -> Self {
        Self(Place::Host(tensor))
    }
}

impl From<Value> for Activation {
    fn from(value: Value) -> Self {
        Self(Place::Gpu(value))
    }
}

impl Activation {
    pub(crate) fn host(&self) -> Result<&Tensor> {
        let Place::Host(tensor) = &self.0 else {
            bail!("an op on the CPU was given a tensor on a GPU")
        };
        Ok(tensor)
    }

    pub(crate) fn gpu(&self) -> Result<&Value> {
        let Place::Gpu(value) = &self.0 else {
            bail!("an op on a GPU was given a tensor on the CPU")
        };
        Ok(value)
    }

    pub fn shape(&self) -> &Shape {
        match &self.0 {
            Place::Host(tensor) => tensor.shape(),
            Place::Gpu(value) => &value.shape,
        }
    }

    pub(crate) fn dims2(&self) -> Result<(usize, usize)> {
        Ok(self.shape().dims2()?)
    }

    pub fn reshape(&self, shape: impl Into<Shape>) -> Result<Self> {
        let shape = shape.into();
        if shape.elem_count() != self.shape().elem_count() {
            bail!("{:?} cannot become {shape:?}", self.shape());
        }
        Ok(match &self.0 {
            Place::Host(tensor) => tensor.reshape(shape)?.into(),
            Place::Gpu(value) => Value { shape, ..value.clone() }.into(),
        })
    }

    /// Frees what earlier ops saved for a backward pass, if nothing else leads to them.
    #[must_use]
    pub fn detach(&self) -> Self {
        match &self.0 {
            Place::Host(tensor) => tensor.detach().into(),
            Place::Gpu(value) => Value::constant(value.array.clone(), value.shape.clone()).into(),
        }
    }

    /// Rows of a matrix, where no row stands for zeros.
    pub fn take_rows(&self, rows: &[Option<usize>]) -> Result<Self> {
        let (count, _) = self.dims2()?;
        if rows.iter().flatten().any(|&row| row >= count) {
            bail!("a matrix of {count} rows was asked for a later one");
        }
        Ok(match &self.0 {
            Place::Host(tensor) => {
                let padded =
                    if rows.contains(&None) { &tensor.pad_with_zeros(0, 0, 1)? } else { tensor };
                let rows = rows.iter().map(|row| row.unwrap_or(count) as u32);
                padded.index_select(&Tensor::from_iter(rows, &Device::Cpu)?, 0)?.into()
            }
            Place::Gpu(value) => value.take_rows(rows.iter().copied())?.into(),
        })
    }

    /// The rows of this matrix and then those of the other, detached.
    pub fn above(&self, other: &Self) -> Result<Self> {
        let [(rows, width), (more, other_width)] = [self.dims2()?, other.dims2()?];
        if width != other_width {
            bail!("{:?} cannot go above {:?}", self.shape(), other.shape());
        }
        Ok(match &self.0 {
            Place::Host(tensor) => Tensor::cat(&[tensor, other.host()?], 0)?.detach().into(),
            Place::Gpu(value) => {
                Value::constant(value.followed_by(other.gpu()?)?, (rows + more, width)).into()
            }
        })
    }

    /// The place of the largest element in each row. This and the next two wait for a GPU.
    pub fn argmax(&self) -> Result<Vec<u32>> {
        match &self.0 {
            Place::Host(tensor) => Ok(tensor.argmax(1)?.to_vec1()?),
            Place::Gpu(value) => value.argmax(),
        }
    }

    pub fn is_finite(&self) -> Result<bool> {
        let sum: f64 = match &self.0 {
            Place::Host(tensor) => tensor.sum_all()?.to_dtype(DType::F64)?.to_scalar()?,
            Place::Gpu(value) => crate::cuda::squared_norm(&value.array.to_f32()?)?.read()?[0],
        };
        Ok(sum.is_finite())
    }

    /// The values, on the host and detached.
    pub fn to_tensor(&self) -> Result<Tensor> {
        Ok(match &self.0 {
            Place::Host(tensor) => tensor.detach(),
            Place::Gpu(value) => {
                Tensor::from_vec(value.array.to_f32()?.read()?, &value.shape, &Device::Cpu)?
            }
        })
    }

    /// The elements, in order.
    pub fn to_vec<T: candle_core::WithDType>(&self) -> Result<Vec<T>> {
        Ok(self.to_tensor()?.flatten_all()?.to_dtype(T::DTYPE)?.to_vec1()?)
    }
}
