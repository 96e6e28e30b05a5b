//! Converts a run of numbers from a `.npy` file to f32.
//!
//! `npyz` reads one number at a time. Patches and cases are loaded on the clock, so they are read
//! a plane at a time instead, and converted here.

use npyz::{DType, Endianness, TypeChar};
use trainmark_harness::Failure;

/// The types of number that are read.
#[derive(Clone, Copy, Debug)]
enum NumberType {
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    F32,
    F64,
}

/// The way in which a file stores each number.
#[derive(Clone, Copy, Debug)]
pub struct Scalar {
    /// The size of one number.
    pub bytes: usize,
    number_type: NumberType,
    is_big_endian: bool,
}

impl Scalar {
    /// The scalar of a NumPy data type. Booleans are read as the numbers 0 and 1.
    pub fn from_dtype(dtype: &DType) -> Result<Self, Failure> {
        let DType::Plain(stored) = dtype else {
            return Err("it holds records, not numbers".into());
        };
        let bytes = stored.size_field() as usize;
        let number_type = match (stored.type_char(), bytes) {
            (TypeChar::Bool | TypeChar::Uint, 1) => NumberType::U8,
            (TypeChar::Uint, 2) => NumberType::U16,
            (TypeChar::Uint, 4) => NumberType::U32,
            (TypeChar::Uint, 8) => NumberType::U64,
            (TypeChar::Int, 1) => NumberType::I8,
            (TypeChar::Int, 2) => NumberType::I16,
            (TypeChar::Int, 4) => NumberType::I32,
            (TypeChar::Int, 8) => NumberType::I64,
            (TypeChar::Float, 4) => NumberType::F32,
            (TypeChar::Float, 8) => NumberType::F64,
            (TypeChar::Bool | TypeChar::Uint | TypeChar::Int | TypeChar::Float, _) => {
                return Err(format!("numbers of {bytes} bytes are not supported").into());
            }
            _ => return Err(format!("it holds `{stored}`, not real numbers").into()),
        };
        Ok(Self { bytes, number_type, is_big_endian: stored.endianness() == Endianness::Big })
    }

    /// Whether each number is one unsigned byte.
    pub fn is_byte(self) -> bool {
        matches!(self.number_type, NumberType::U8)
    }

    /// Appends the numbers in `stored` to `values`.
    pub fn decode(self, stored: &[u8], values: &mut Vec<f32>) {
        macro_rules! decode_as {
            ($type:ty) => {{
                let (numbers, _) = stored.as_chunks();
                values.extend(numbers.iter().map(|&bytes| {
                    let number = if self.is_big_endian {
                        <$type>::from_be_bytes(bytes)
                    } else {
                        <$type>::from_le_bytes(bytes)
                    };
                    // Adding zero turns -0.0 into 0.0.
                    (number as f64 + 0.0) as f32
                }));
            }};
        }
        match self.number_type {
            NumberType::U8 => decode_as!(u8),
            NumberType::U16 => decode_as!(u16),
            NumberType::U32 => decode_as!(u32),
            NumberType::U64 => decode_as!(u64),
            NumberType::I8 => decode_as!(i8),
            NumberType::I16 => decode_as!(i16),
            NumberType::I32 => decode_as!(i32),
            NumberType::I64 => decode_as!(i64),
            NumberType::F32 => decode_as!(f32),
            NumberType::F64 => decode_as!(f64),
        }
    }
}
