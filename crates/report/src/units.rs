//! Measured quantities, with three significant digits and the unit that fits.

/// A value that is not 0 never shows as 0.
pub(crate) fn digits(value: f64) -> String {
    const MAX_DECIMALS: f64 = 9.0;
    if !value.is_normal() {
        return format!("{value:.0}");
    }
    let decimals = 2.0 - value.abs().log10().floor();
    if decimals > MAX_DECIMALS {
        return format!("{value:.2e}");
    }
    format!("{value:.*}", decimals.max(0.0) as usize)
}

/// A whole number with commas between its thousands, or a small one with three digits.
pub(crate) fn count(value: f64) -> String {
    if value.abs() < 999.5 || !value.is_finite() {
        return digits(value);
    }
    let plain = format!("{:.0}", value.abs());
    let mut text = String::from(if value < 0.0 { "-" } else { "" });
    for (index, digit) in plain.chars().enumerate() {
        if index > 0 && (plain.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// As [`count`], but a large number too keeps only three digits, as befits a measured rate.
pub(crate) fn rate(value: f64) -> String {
    let grain = 10_f64.powf(value.abs().log10().floor() - 2.0).max(1.0);
    count(if value.abs() < 1000.0 { value } else { (value / grain).round() * grain })
}

/// As [`count`], but a whole number has no decimals.
pub(crate) fn amount(value: f64) -> String {
    if value.fract() == 0.0 && value.abs() < 1000.0 { format!("{value:.0}") } else { count(value) }
}

/// Four significant digits, which is what a score or a quality is compared by.
pub(crate) fn four_digits(value: f64) -> String {
    if !value.is_normal() || !(1e-6..999.95).contains(&value.abs()) {
        return count(value);
    }
    format!("{value:.*}", (3.0 - value.abs().log10().floor()) as usize)
}

/// The unit in which some times to train are shown side by side.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct TimeUnit {
    pub name: &'static str,
    pub symbol: &'static str,
    pub per_minute: f64,
}

impl TimeUnit {
    const SECONDS: Self = Self { name: "seconds", symbol: "s", per_minute: 60.0 };
    const MINUTES: Self = Self { name: "minutes", symbol: "min", per_minute: 1.0 };
    const HOURS: Self = Self { name: "hours", symbol: "h", per_minute: 1.0 / 60.0 };

    /// MLPerf publishes minutes, so those stay unless all of the times are far from them.
    pub fn fitting(minutes: impl IntoIterator<Item = f64>) -> Self {
        const LONG_MINUTES: f64 = 600.0;
        let minutes: Vec<_> = minutes.into_iter().collect();
        if minutes.is_empty() {
            Self::MINUTES
        } else if minutes.iter().all(|&time| time < 1.0) {
            Self::SECONDS
        } else if minutes.iter().all(|&time| time >= LONG_MINUTES) {
            Self::HOURS
        } else {
            Self::MINUTES
        }
    }

    pub fn number(self, minutes: f64) -> String {
        let value = minutes * self.per_minute;
        // Logs have no finer times than milliseconds.
        if self == Self::SECONDS && (1e-3..1.0).contains(&value) {
            return format!("{value:.3}");
        }
        four_digits(value)
    }

    pub fn show(self, minutes: f64) -> String {
        format!("{} {}", self.number(minutes), self.symbol)
    }
}

/// The value in the largest unit of which it has at least so many.
fn in_unit(value: f64, units: &[(f64, &str)], at_least: impl Fn(f64) -> f64) -> String {
    let fitting = units.iter().rev().find(|(size, _)| value.abs() >= at_least(*size) * size);
    let (size, name) = fitting.unwrap_or(&units[0]);
    format!("{} {name}", count(value / size))
}

pub(crate) fn time(seconds: f64) -> String {
    const UNITS: [(f64, &str); 8] = [
        (1e-9, "ns"),
        (1e-6, "µs"),
        (1e-3, "ms"),
        (1.0, "s"),
        (60.0, "min"),
        (3600.0, "h"),
        (86_400.0, "days"),
        (365.25 * 86_400.0, "years"),
    ];
    if seconds == 0.0 {
        return "0 s".to_owned();
    }
    // 90 s and 90 min read better than 1.5 of the next unit.
    in_unit(seconds, &UNITS, |size| if size > 1.0 { 2.0 } else { 1.0 })
}

pub(crate) fn flops_per_second(value: f64) -> String {
    let units = [(1e6, "MFLOP/s"), (1e9, "GFLOP/s"), (1e12, "TFLOP/s"), (1e15, "PFLOP/s")];
    in_unit(value, &units, |_| 1.0)
}

pub(crate) fn bytes(value: u64) -> String {
    in_unit(value as f64, &[(1e6, "MB"), (1e9, "GB"), (1e12, "TB")], |_| 1.0)
}

/// A share that is not 0 never shows as 0.
pub(crate) fn percent(share: f64) -> String {
    match 100.0 * share {
        value if value.abs() >= 9.95 || value == 0.0 => format!("{value:.0}%"),
        value if (0.0..0.1).contains(&value) => "<0.1%".to_owned(),
        value => format!("{value:.1}%"),
    }
}

#[test]
fn quantities_have_three_digits_and_nothing_small_shows_as_zero() {
    let times = [2.5e-8, 0.012_345, 90.0, 1234.0, 4e5, 1e11].map(time);
    assert_eq!(times, ["25.0 ns", "12.3 ms", "90.0 s", "20.6 min", "4.63 days", "3,169 years"]);
    assert_eq!([0.000_123_45, 999.7, 4_010_000.0].map(count), ["0.000123", "1,000", "4,010,000"]);
    assert_eq!([1e-7, 0.0123, 0.456, 0.0].map(percent), ["<0.1%", "1.2%", "46%", "0%"]);
}

#[test]
fn times_to_train_have_four_digits_in_the_unit_that_fits() {
    let alone = |minutes: f64| TimeUnit::fitting([minutes]).show(minutes);
    assert_eq!(
        [0.02315, 3.4691, 121.09, 900.0].map(alone),
        ["1.389 s", "3.469 min", "121.1 min", "15.00 h"]
    );
    assert_eq!(TimeUnit::fitting([0.3, 40.0]).show(0.3), "0.3000 min");
    assert_eq!([442_153.7, 12.34].map(rate), ["442,000", "12.3"]);
    assert_eq!([35.0, 2.007, 2_700_522.0].map(amount), ["35", "2.01", "2,700,522"]);
}
