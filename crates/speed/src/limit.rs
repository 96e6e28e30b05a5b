//! The slowdown that a gate allows, and the gate's answer.

use std::fmt::{self, Display, Formatter};
use std::str::FromStr;

use serde::Serialize;

/// By how much A may take longer than B for the same work.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MaxSlowdown {
    percent: f64,
}

/// Whether A is within the limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It surely is.
    Pass,
    /// The measurements do not tell.
    Undecided,
    /// It surely is not. Of several verdicts, this one is the greatest.
    Slower,
}

impl MaxSlowdown {
    /// The limit as a share, such as 0.05.
    pub fn share(self) -> f64 {
        self.percent / 100.0
    }

    /// The lowest ratio of A's throughput to B's that is within the limit.
    pub fn lowest_ratio(self) -> f64 {
        1.0 / (1.0 + self.share())
    }

    /// The verdict on an interval of that ratio.
    pub fn judge(self, [low, high]: [f64; 2]) -> Verdict {
        if low >= self.lowest_ratio() {
            Verdict::Pass
        } else if high < self.lowest_ratio() {
            Verdict::Slower
        } else {
            Verdict::Undecided
        }
    }
}

/// Takes a percentage such as `5%`, or a share below 1 such as `0.05`.
impl FromStr for MaxSlowdown {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected a percentage such as 5%, or a share such as 0.05";
        let number = |text: &str| text.trim().parse::<f64>().map_err(|_| EXPECTED);
        let percent = match text.trim().strip_suffix('%') {
            Some(percent) => number(percent)?,
            // A bare 5 could mean 5% or 500%, and the second would let everything through.
            None if number(text)? >= 1.0 => return Err(EXPECTED),
            None => (1e8 * number(text)?).round() / 1e6,
        };
        if percent >= 0.0 && percent.is_finite() { Ok(Self { percent }) } else { Err(EXPECTED) }
    }
}

impl Display for MaxSlowdown {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "{}%", self.percent)
    }
}

#[test]
fn a_limit_is_a_percentage_or_a_share_and_never_a_guess() {
    let parse = |text: &str| text.parse::<MaxSlowdown>().map(|limit| limit.to_string()).ok();
    for text in ["7%", " 7 % ", "0.07", "7.0%"] {
        assert_eq!(parse(text).as_deref(), Some("7%"), "{text}");
    }
    for text in ["5", "1", "-5%", "nan", "inf%", "%", ""] {
        assert_eq!(parse(text), None, "{text}");
    }
}
