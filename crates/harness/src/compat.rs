//! What earlier releases offered, kept so that their callers still compile and behave alike.

use std::fmt::Display;
use std::path::Path;

use rayon::prelude::*;

use crate::Prefetch;
use crate::prefetch::loader_pool;
use crate::refusal::{Failure, Refusal, RefusalKind};

impl Refusal {
    /// A refusal of the kind [`RefusalKind::Other`].
    #[deprecated(note = "name the kind, as with `Refusal::bad_data` or `Refusal::of_kind`")]
    pub fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::of_kind(RefusalKind::Other, cause, remedy)
    }

    /// As [`Refusal::unreadable`], but it keeps only the text of the error.
    #[deprecated(note = "use `Refusal::unreadable`")]
    pub fn reading<E: Display>(path: &Path) -> impl Fn(E) -> Self {
        move |error| Self::unreadable(path)(error.to_string())
    }

    /// As [`Refusal::malformed`], but it keeps only the text of the error.
    #[deprecated(note = "use `Refusal::malformed`")]
    pub fn damaged<E: Display>(path: &Path) -> impl Fn(E) -> Self {
        move |error| Self::malformed(path)(error.to_string())
    }

    /// As [`Refusal::unwritable`], but it keeps only the text of the error.
    #[deprecated(note = "use `Refusal::unwritable`")]
    pub fn writing<E: Display>(path: &Path) -> impl Fn(E) -> Self {
        move |error| Self::unwritable(path)(error.to_string())
    }
}

impl<T: Send + 'static> Prefetch<Vec<T>> {
    /// Calls `load` on the keys of one batch at a time, in parallel.
    #[deprecated(note = "use `Prefetch::in_parallel`, which loads several batches at once")]
    pub fn batches<K: Send>(
        ahead: usize,
        batches: impl Iterator<Item = Vec<K>> + Send + 'static,
        load: impl Fn(K) -> Result<T, Failure> + Send + Sync + 'static,
    ) -> Result<Self, Failure> {
        let pool = loader_pool()?;
        let load_batch =
            move |keys: Vec<K>| pool.install(|| keys.into_par_iter().map(&load).collect());
        Self::new(ahead, batches.map(load_batch))
    }
}
