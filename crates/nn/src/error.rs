//! What can go wrong in an op or an optimiser.

/// Why an op, an optimiser or a collective failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An error of candle's, from the plain form or from a custom op.
    #[error(transparent)]
    Candle(#[from] candle_core::Error),
    /// An error of the GPU or of NVIDIA's libraries.
    #[error(transparent)]
    Gpu(#[from] trainmark_cuda::Error),
    /// An error of a model's own code, which has no other kind.
    #[error("{0}")]
    Message(String),
    /// The shapes or indices that an op was given do not fit it.
    #[error("{op}: {cause}")]
    Shape {
        /// The op's name.
        op: &'static str,
        /// What does not fit, with the shapes.
        cause: String,
    },
    /// A tensor or an optimiser was used with parameters other than those it was made for.
    #[error("a tensor or an optimiser was made for other parameters")]
    OtherParams,
    /// The layout has no parameter of this name.
    #[error("there is no parameter `{0}`")]
    UnknownParameter(String),
    /// The layout has two parameters of this name.
    #[error("there are two parameters named `{0}`")]
    DuplicateParameter(String),
    /// A backward pass did not reach this parameter, which is not frozen.
    #[error("the parameter `{0}` got no gradient")]
    NoGradient(String),
    /// The function of a custom op failed.
    #[error("in the custom op `{op}`: {source}")]
    Custom {
        /// The op's name.
        op: &'static str,
        /// candle's error.
        source: Box<candle_core::Error>,
    },
    /// The output of a custom op does not depend on an input in a way that candle differentiates.
    #[error(
        "the custom op `{op}` passes no gradient to its input {input}, counted from 0: detach \
         that input if it needs none, or avoid the candle ops that have no backward pass"
    )]
    DroppedGradient {
        /// The op's name.
        op: &'static str,
        /// The input's place, from 0.
        input: usize,
    },
    /// This combination cannot work.
    #[error("{0}")]
    Unsupported(&'static str),
    /// Another rank has failed, or MPI has.
    #[error("{0}")]
    Ranks(String),
    /// The weights could not be written.
    #[error("{0}")]
    Save(#[source] Box<dyn std::error::Error + Send + Sync>),
}

/// A result with this crate's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// Returns an [`Error::Shape`] for the op, with a formatted cause, unless the condition holds.
macro_rules! ensure_shape {
    ($holds:expr, $op:literal, $($cause:tt)+) => {
        if !$holds {
            return Err($crate::Error::Shape { op: $op, cause: format!($($cause)+) });
        }
    };
}
pub(crate) use ensure_shape;
