//! What a benchmark's settings must offer, and helpers that check their values.

use serde::Serialize;
use serde::de::DeserializeOwned;

/// A benchmark's settings: a flat struct, with a value for every field in every preset.
///
/// ```
/// use serde::{Deserialize, Serialize};
/// use trainmark_harness::{Config, Invalid, require};
///
/// #[derive(Deserialize, Serialize)]
/// #[serde(deny_unknown_fields)]
/// struct Settings {
///     width: u32,
///     heads: u32,
/// }
///
/// impl Config for Settings {
///     fn validate(&self) -> Result<(), Invalid> {
///         Invalid::unless_counts(&[("width", self.width), ("heads", self.heads)])?;
///         require(self.width % self.heads == 0, "heads", "a divisor of `width`")
///     }
/// }
///
/// assert!(Settings { width: 64, heads: 5 }.validate().is_err());
/// ```
pub trait Config: Serialize + DeserializeOwned + Send + Sync {
    /// Refuses values that have the right type but cannot work.
    fn validate(&self) -> Result<(), Invalid>;
}

/// A value of the right type that cannot work. The harness adds where it was given.
#[derive(Debug)]
pub struct Invalid {
    pub(super) key: &'static str,
    pub(super) expected: String,
}

/// Blames `key` unless the condition holds. `expected` should read well after "must be".
pub fn require(holds: bool, key: &'static str, expected: impl Into<String>) -> Result<(), Invalid> {
    if holds { Ok(()) } else { Err(Invalid { key, expected: expected.into() }) }
}

impl Invalid {
    /// Requires each value to be at least 1.
    pub fn unless_counts(values: &[(&'static str, u32)]) -> Result<(), Self> {
        for &(key, value) in values {
            require(value > 0, key, "at least 1")?;
        }
        Ok(())
    }

    /// Requires each value to be finite and above 0.
    pub fn unless_positive(values: &[(&'static str, f64)]) -> Result<(), Self> {
        for &(key, value) in values {
            require(value > 0.0 && value.is_finite(), key, "a positive number")?;
        }
        Ok(())
    }

    /// Requires each value to be at least 0 and below 1.
    pub fn unless_fractions(values: &[(&'static str, f64)]) -> Result<(), Self> {
        for &(key, value) in values {
            require((0.0..1.0).contains(&value), key, "at least 0 and below 1")?;
        }
        Ok(())
    }
}
