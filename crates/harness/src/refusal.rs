use std::fmt::Display;
use std::path::Path;

/// Why something cannot be done, and what would help.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
#[non_exhaustive]
pub struct Refusal {
    pub cause: String,
    pub remedy: String,
}

impl Refusal {
    pub fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { cause: cause.into(), remedy: remedy.into() }
    }

    /// For `map_err`: the file could not be read.
    pub fn reading<E: Display>(path: &Path) -> impl Fn(E) -> Self {
        move |error| {
            Self::new(
                format!("cannot read {}: {error}", path.display()),
                "check the path and its permissions",
            )
        }
    }

    /// For `map_err`: the file is not what it should be.
    pub fn damaged<E: Display>(path: &Path) -> impl Fn(E) -> Self {
        move |error| {
            Self::new(format!("{}: {error}", path.display()), "replace the file with a sound one")
        }
    }

    /// For `map_err`: the file could not be written.
    pub fn writing<E: Display>(path: &Path) -> impl Fn(E) -> Self {
        move |error| {
            Self::new(
                format!("cannot write {}: {error}", path.display()),
                "choose a writable place with room to spare",
            )
        }
    }
}

/// For a library that may panic on a damaged file.
pub fn without_panics<T>(
    read: impl FnOnce() -> Result<T, crate::Failure>,
) -> Result<T, crate::Failure> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(read))
        .unwrap_or_else(|_| Err("it is damaged".into()))
}
