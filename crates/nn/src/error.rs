//! What can go wrong in an op.

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Candle(#[from] candle_core::Error),
    #[error(transparent)]
    Gpu(#[from] trainmark_cuda::Error),
    #[error("{0}")]
    Message(String),
}

pub type Result<T> = std::result::Result<T, Error>;

macro_rules! bail {
    ($($message:tt)*) => {
        return Err($crate::Error::Message(format!($($message)*)))
    };
}
pub(crate) use bail;
