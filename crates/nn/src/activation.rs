//! What passes from op to op.

use candle_core::{DType, Device, Shape, Tensor};

use crate::error::bail;
use crate::{Result, cuda, fused};

const OTHER_FORM: &str = "an op was given a tensor in another form";

/// A tensor with the way back to the parameters, wherever those live.
#[derive(Clone)]
pub struct Activation(Place);

#[derive(Clone)]
enum Place {
    Plain(Tensor),
    Fused(fused::Value),
    Gpu(cuda::Value),
}

impl From<Tensor> for Activation {
    fn from(tensor: Tensor) -> Self {
        Self(Place::Plain(tensor))
    }
}

impl From<fused::Value> for Activation {
    fn from(value: fused::Value) -> Self {
        Self(Place::Fused(value))
    }
}

impl From<cuda::Value> for Activation {
    fn from(value: cuda::Value) -> Self {
        Self(Place::Gpu(value))
    }
}

impl Activation {
    pub(crate) fn plain(&self) -> Result<&Tensor> {
        let Place::Plain(inner) = &self.0 else { bail!("{OTHER_FORM}") };
        Ok(inner)
    }

    pub(crate) fn fused(&self) -> Result<&fused::Value> {
        let Place::Fused(inner) = &self.0 else { bail!("{OTHER_FORM}") };
        Ok(inner)
    }

    pub(crate) fn gpu(&self) -> Result<&cuda::Value> {
        let Place::Gpu(inner) = &self.0 else { bail!("{OTHER_FORM}") };
        Ok(inner)
    }

    pub fn shape(&self) -> &Shape {
        match &self.0 {
            Place::Plain(tensor) => tensor.shape(),
            Place::Fused(value) => &value.shape,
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
            Place::Plain(tensor) => tensor.reshape(shape)?.into(),
            Place::Fused(value) => value.reshaped(shape).into(),
            Place::Gpu(value) => value.reshaped(shape).into(),
        })
    }

    /// Frees what earlier ops saved for a backward pass, if nothing else leads to them.
    #[must_use]
    pub fn detach(&self) -> Self {
        match &self.0 {
            Place::Plain(tensor) => tensor.detach().into(),
            Place::Fused(value) => value.detached().into(),
            Place::Gpu(value) => value.detached().into(),
        }
    }

    /// Rows of a matrix, where no row stands for zeros.
    pub fn take_rows(&self, rows: &[Option<usize>]) -> Result<Self> {
        let (count, _) = self.dims2()?;
        if rows.iter().flatten().any(|&row| row >= count) {
            bail!("a matrix of {count} rows was asked for a later one");
        }
        Ok(match &self.0 {
            Place::Plain(tensor) => {
                let padded =
                    if rows.contains(&None) { &tensor.pad_with_zeros(0, 0, 1)? } else { tensor };
                let rows = rows.iter().map(|row| row.unwrap_or(count) as u32);
                padded.index_select(&Tensor::from_iter(rows, &Device::Cpu)?, 0)?.into()
            }
            Place::Fused(value) => value.take_rows(rows.to_vec()),
            Place::Gpu(value) => value.take_rows(rows.iter().copied())?.into(),
        })
    }

    /// The rows of this matrix and then those of the other, detached.
    pub fn concat_rows(&self, other: &Self) -> Result<Self> {
        let [(rows, width), (more, other_width)] = [self.dims2()?, other.dims2()?];
        if width != other_width {
            bail!("{:?} cannot go above {:?}", self.shape(), other.shape());
        }
        Ok(match &self.0 {
            Place::Plain(tensor) => Tensor::cat(&[tensor, other.plain()?], 0)?.detach().into(),
            Place::Fused(value) => {
                fused::Value::constant(value.followed_by(other.fused()?), (rows + more, width))
                    .into()
            }
            Place::Gpu(value) => {
                cuda::Value::constant(value.followed_by(other.gpu()?)?, (rows + more, width)).into()
            }
        })
    }

    /// The place of the largest element in each row. This and the next two wait for a GPU.
    pub fn argmax(&self) -> Result<Vec<u32>> {
        match &self.0 {
            Place::Plain(tensor) => Ok(tensor.argmax(1)?.to_vec1()?),
            Place::Fused(value) => Ok(value.argmax()),
            Place::Gpu(value) => value.argmax(),
        }
    }

    pub fn is_finite(&self) -> Result<bool> {
        let sum: f64 = match &self.0 {
            Place::Plain(tensor) => tensor.sum_all()?.to_dtype(DType::F64)?.to_scalar()?,
            Place::Fused(value) => trainmark_kernels::lamb::squared_norm(&value.array),
            Place::Gpu(value) => cuda::squared_norm(&value.array.to_f32()?)?.read()?[0],
        };
        Ok(sum.is_finite())
    }

    /// The values, on the host and detached.
    pub fn to_tensor(&self) -> Result<Tensor> {
        Ok(match &self.0 {
            Place::Plain(tensor) => tensor.detach(),
            Place::Fused(value) => Tensor::from_slice(&value.array, &value.shape, &Device::Cpu)?,
            Place::Gpu(value) => {
                Tensor::from_vec(value.array.to_f32()?.read()?, &value.shape, &Device::Cpu)?
            }
        })
    }

    /// The elements, in order.
    pub fn to_vec<T: candle_core::WithDType>(&self) -> Result<Vec<T>> {
        if let Place::Fused(value) = &self.0 {
            return Ok(value.array.iter().map(|&element| T::from_f64(element.into())).collect());
        }
        Ok(self.to_tensor()?.flatten_all()?.to_dtype(T::DTYPE)?.to_vec1()?)
    }
}
