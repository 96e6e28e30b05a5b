//! Names of earlier releases, kept so that their callers still compile.

use crate::{Array, Element, Gpu, NcclUniqueId, Result};

/// The earlier name of [`NcclUniqueId`].
#[deprecated(note = "renamed to `NcclUniqueId`")]
pub type MeetingPoint = NcclUniqueId;

impl Gpu {
    /// The earlier name of [`Gpu::uninit`].
    #[deprecated(note = "renamed to `uninit`")]
    pub fn stale<T: Element>(&self, len: usize) -> Result<Array<T>> {
        self.uninit(len)
    }

    /// The earlier name of [`Gpu::nccl_unique_id`].
    #[deprecated(note = "renamed to `nccl_unique_id`")]
    pub fn propose_meeting(&self) -> Result<NcclUniqueId> {
        self.nccl_unique_id()
    }
}
