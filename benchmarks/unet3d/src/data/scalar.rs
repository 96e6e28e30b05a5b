//! The ways in which `.npy` and NIfTI files store a number.

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Unsigned,
    Signed,
    Float,
}

#[derive(Clone, Copy, Debug)]
pub struct Scalar {
    pub kind: Kind,
    pub bytes: usize,
    pub is_big_endian: bool,
}

impl Scalar {
    /// Appends `slope * stored + intercept` for each number.
    pub fn decode(
        self,
        stored: &[u8],
        [slope, intercept]: [f64; 2],
        values: &mut Vec<f32>,
    ) -> Result<(), String> {
        macro_rules! extend {
            ($type:ty) => {
                values.extend(stored.as_chunks().0.iter().map(|&bytes| {
                    let number = if self.is_big_endian {
                        <$type>::from_be_bytes(bytes)
                    } else {
                        <$type>::from_le_bytes(bytes)
                    };
                    (slope * number as f64 + intercept) as f32
                }))
            };
        }
        match (self.kind, self.bytes) {
            (Kind::Unsigned, 1) => extend!(u8),
            (Kind::Unsigned, 2) => extend!(u16),
            (Kind::Unsigned, 4) => extend!(u32),
            (Kind::Unsigned, 8) => extend!(u64),
            (Kind::Signed, 1) => extend!(i8),
            (Kind::Signed, 2) => extend!(i16),
            (Kind::Signed, 4) => extend!(i32),
            (Kind::Signed, 8) => extend!(i64),
            (Kind::Float, 4) => extend!(f32),
            (Kind::Float, 8) => extend!(f64),
            (_, bytes) => return Err(format!("numbers of {bytes} bytes are not supported")),
        }
        Ok(())
    }
}
