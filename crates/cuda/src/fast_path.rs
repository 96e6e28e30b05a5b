//! The fast ways of doing things that each have a simple one behind them.

use crate::{Result, unavailable};

const VARIABLE: &str = "TRAINMARK_GPU_PLAIN";

/// A fast path that can be turned off, to compare it with the simple one or to get round a fault.
///
/// `TRAINMARK_GPU_PLAIN` lists those to turn off, as in `attention,overlap`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FastPath {
    /// Flash attention, where the simple path keeps all scores in memory.
    Attention,
    /// DLRM's interaction in one kernel, where the simple path has a batched product.
    Interaction,
    /// cuDNN, where the simple path convolves by the definition.
    Convolution,
    /// Summing gradients over the ranks during the backward pass, and not after it.
    Overlap,
}

impl FastPath {
    const ALL: [Self; 4] = [Self::Attention, Self::Interaction, Self::Convolution, Self::Overlap];

    /// Its name in `TRAINMARK_GPU_PLAIN`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Attention => "attention",
            Self::Interaction => "interaction",
            Self::Convolution => "convolution",
            Self::Overlap => "overlap",
        }
    }

    /// Those that the environment leaves on.
    pub(crate) fn chosen() -> Result<Vec<Self>> {
        let list = std::env::var_os(VARIABLE).unwrap_or_default();
        let mut chosen = Self::ALL.to_vec();
        for name in list.to_string_lossy().split(',').map(str::trim) {
            if !name.is_empty() && Self::ALL.iter().all(|path| path.name() != name) {
                return unavailable(
                    format!("{VARIABLE} names `{name}`, which is no fast path"),
                    "list any of attention, interaction, convolution and overlap",
                );
            }
            chosen.retain(|path| path.name() != name);
        }
        Ok(chosen)
    }
}
