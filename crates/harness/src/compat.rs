//! What earlier releases offered, kept so that their callers still compile and behave alike.

use std::fmt::Display;
use std::path::Path;

use crate::refusal::{Refusal, RefusalKind};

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
