//! The error of everything that happens before a run: why it cannot be done, and what would help.

use std::error::Error;
use std::fmt::{self, Display, Formatter};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

/// Any error that ends a run which has already begun.
pub type Failure = Box<dyn Error + Send + Sync>;

/// What a [`Refusal`] is about, so that a caller need not read its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RefusalKind {
    /// An option, a key of the configuration or a variable has a value that cannot work.
    Setting,
    /// The data is damaged, incomplete or of the wrong sort.
    Data,
    /// A file could not be read.
    Read,
    /// A file could not be written.
    Write,
    /// The place for the output is taken, and nothing is ever overwritten.
    Occupied,
    /// The machine lacks memory, a device or a library.
    Unavailable,
    /// Another rank has failed, or the ranks disagree.
    Ranks,
    /// A fault in the benchmark's own code or presets, or a cause that has no kind.
    Other,
}

/// Why something cannot be done, and what would help.
///
/// ```
/// use std::error::Error;
/// use std::path::Path;
///
/// use trainmark_harness::{Refusal, RefusalKind};
///
/// let path = Path::new("no such file");
/// let refusal = std::fs::read(path).map_err(Refusal::unreadable(path)).unwrap_err();
/// assert_eq!(refusal.kind(), RefusalKind::Read);
/// assert!(refusal.source().unwrap().is::<std::io::Error>());
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Refusal {
    /// What is wrong, with the file and line where there is one.
    pub cause: String,
    /// What the user can do about it.
    pub remedy: String,
    kind: RefusalKind,
    source: Option<Source>,
}

/// The error behind a refusal. It is shared, so that a refusal can be cloned, and never changed,
/// so that a panic cannot leave it half-written.
type Source = Arc<AssertUnwindSafe<Failure>>;

impl Refusal {
    /// A refusal of any kind. The common kinds have shorter constructors.
    pub fn of_kind(kind: RefusalKind, cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { cause: cause.into(), remedy: remedy.into(), kind, source: None }
    }

    /// A refusal of the kind [`RefusalKind::Setting`].
    pub fn bad_setting(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::of_kind(RefusalKind::Setting, cause, remedy)
    }

    /// A refusal of the kind [`RefusalKind::Data`].
    pub fn bad_data(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::of_kind(RefusalKind::Data, cause, remedy)
    }

    /// A refusal of the kind [`RefusalKind::Occupied`].
    pub fn occupied(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::of_kind(RefusalKind::Occupied, cause, remedy)
    }

    /// A refusal of the kind [`RefusalKind::Unavailable`].
    pub fn unavailable(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::of_kind(RefusalKind::Unavailable, cause, remedy)
    }

    /// For `map_err`: the file could not be read.
    pub fn unreadable<E: Into<Failure>>(path: &Path) -> impl Fn(E) -> Self {
        move |error| {
            let error = error.into();
            let cause = format!("cannot read {}: {error}", path.display());
            let remedy = "check the path and its permissions";
            Self::of_kind(RefusalKind::Read, cause, remedy).with_source(error)
        }
    }

    /// For `map_err`: the file was read, but is not what it should be.
    pub fn malformed<E: Into<Failure>>(path: &Path) -> impl Fn(E) -> Self {
        move |error| {
            let error = error.into();
            let cause = format!("{}: {error}", path.display());
            Self::bad_data(cause, "replace the file with a sound one").with_source(error)
        }
    }

    /// For `map_err`: the file could not be written.
    pub fn unwritable<E: Into<Failure>>(path: &Path) -> impl Fn(E) -> Self {
        move |error| {
            let error = error.into();
            let cause = format!("cannot write {}: {error}", path.display());
            let remedy = "choose a writable place with room to spare";
            Self::of_kind(RefusalKind::Write, cause, remedy).with_source(error)
        }
    }

    /// Keeps the error that led to this refusal, for [`Error::source`].
    #[must_use]
    pub fn with_source(self, error: impl Into<Failure>) -> Self {
        Self { source: Some(Arc::new(AssertUnwindSafe(error.into()))), ..self }
    }

    /// What the refusal is about.
    pub fn kind(&self) -> RefusalKind {
        self.kind
    }
}

impl Display for Refusal {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(&self.cause)
    }
}

impl Error for Refusal {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        let AssertUnwindSafe(error) = self.source.as_deref()?;
        Some(error.as_ref())
    }
}

/// For `map_err` on a collective, which fails only if another rank has.
pub(crate) fn from_another_rank(error: trainmark_nn::Error) -> Refusal {
    let remedy = "mend that, and start all ranks again";
    Refusal::of_kind(RefusalKind::Ranks, error.to_string(), remedy).with_source(error)
}

/// Calls a library that may panic on a damaged file, and turns a panic into an error.
pub fn without_panics<T>(read: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    match catch_unwind(AssertUnwindSafe(read)) {
        Ok(result) => result,
        Err(_) => Err("it is damaged".into()),
    }
}
