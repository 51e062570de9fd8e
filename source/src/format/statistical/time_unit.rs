//! The units in which the packages count dates and times.

use fedra_common::data::frame::date::{days, days_in};
use time::macros::date;
use time::{Date, Duration, Month};

/// The day 0 of Stata and SAS, and that of SPSS.
pub const YEAR_1960: Date = date!(1960 - 01 - 01);
pub const GREGORIAN_START: Date = date!(1582 - 10 - 14);

const SECONDS_PER_DAY: f64 = 86_400.0;

/// More seconds than lie between any two dates.
const MAX_SECONDS: f64 = 1e12;

/// The days that began right after a leap second, by their year and month.
#[rustfmt::skip]
const AFTER_LEAP_SECONDS: [(i32, u8); 27] = [
    (1972, 7), (1973, 1), (1974, 1), (1975, 1), (1976, 1), (1977, 1), (1978, 1), (1979, 1), (1980, 1),
    (1981, 7), (1982, 7), (1983, 7), (1985, 7), (1988, 1), (1990, 1), (1991, 1), (1992, 7), (1993, 7),
    (1994, 7), (1996, 1), (1997, 7), (1999, 1), (2006, 1), (2009, 1), (2012, 7), (2015, 7), (2017, 1),
];

/// What a column's numbers count. A day or a longer period stands for its first moment, and counts from 1960.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TimeUnit {
    /// A duration, or a time of day.
    Seconds,
    SecondsSince(Date),
    /// Seconds, of which only the day is shown.
    DayInSecondsSince(Date),
    Milliseconds,
    /// Milliseconds that count leap seconds too.
    LeapMilliseconds,
    Days,
    /// Stata's weeks: each year has 52, and the first starts on 1 January.
    Weeks,
    /// Periods of this many months.
    Months(i32),
    /// The year's own number.
    Year,
}

impl TimeUnit {
    /// The days since 1970, or those of a duration. `None` if a date would be beyond the year 9999.
    pub fn days(self, count: f64) -> Option<f64> {
        let periods = Some(count.floor()).filter(|it| it.abs() < 1e7).map(|it| it as i32);
        let moment = match self {
            Self::Seconds => return Some(days_in(span(count)?.whole_microseconds())),
            Self::SecondsSince(epoch) => epoch.midnight().checked_add(span(count)?)?,
            Self::DayInSecondsSince(epoch) => epoch.midnight().checked_add(span(count)?)?.date().midnight(),
            Self::Milliseconds => YEAR_1960.midnight().checked_add(span(count / 1e3)?)?,
            Self::LeapMilliseconds => return Self::Milliseconds.days(without_leap_seconds(count)?),
            Self::Days => YEAR_1960.checked_add(Duration::days(periods?.into()))?.midnight(),
            Self::Weeks => {
                let (years, weeks) = (periods?.div_euclid(52), periods?.rem_euclid(52));
                Date::from_ordinal_date(1960 + years, weeks as u16 * 7 + 1).ok()?.midnight()
            }
            Self::Months(length) => {
                let months = periods? * length;
                first_day(1960 + months.div_euclid(12), months.rem_euclid(12) as u8 + 1)?.midnight()
            }
            Self::Year => first_day(periods?, 1)?.midnight(),
        };
        Some(days(moment))
    }
}

/// Seconds as whole microseconds. A double near SPSS's 13 billion seconds is up to two microseconds off, so a whole
/// millisecond is taken if one is that near.
fn span(seconds: f64) -> Option<Duration> {
    let whole = Some(seconds.floor()).filter(|it| it.abs() < MAX_SECONDS)?;
    let exact = (seconds - whole) * 1e6;
    let millisecond = (exact / 1e3).round() * 1e3;
    let is_near = (exact - millisecond).abs() <= seconds.abs() * f64::EPSILON * 1e6;
    let microseconds = if is_near { millisecond } else { exact.round() };
    Some(Duration::seconds(whole as i64) + Duration::microseconds(microseconds as i64))
}

/// A leap second itself becomes the second before it.
fn without_leap_seconds(mut milliseconds: f64) -> Option<f64> {
    for (year, month) in AFTER_LEAP_SECONDS {
        if milliseconds >= (first_day(year, month)? - YEAR_1960).whole_days() as f64 * SECONDS_PER_DAY * 1e3 {
            milliseconds -= 1e3;
        }
    }
    Some(milliseconds)
}

fn first_day(year: i32, month: u8) -> Option<Date> {
    Date::from_calendar_date(year, Month::try_from(month).ok()?, 1).ok()
}

#[cfg(test)]
mod tests {
    use fedra_common::data::frame::date::parse;

    use super::TimeUnit::*;
    use super::*;

    #[test]
    fn each_unit_gives_the_number_that_the_moment_has_as_text() {
        let new_year_2017 = 20_820.0 * 86_400e3;
        for (unit, count, moment) in [
            (Days, -0.5, "1959-12-31"),
            (Weeks, -1.0, "1959-12-24"),
            (Months(1), -1.0, "1959-12-01"),
            (Months(3), 241.0, "2020-04-01"),
            (Months(6), 121.0, "2020-07-01"),
            (Year, 2020.0, "2020-01-01"),
            (Milliseconds, -1.0, "1959-12-31 23:59:59.999"),
            (LeapMilliseconds, 1e3, "1960-01-01 00:00:01"),
            (LeapMilliseconds, new_year_2017 + 25e3, "2016-12-31 23:59:59"),
            (LeapMilliseconds, new_year_2017 + 26e3, "2016-12-31 23:59:59"),
            (LeapMilliseconds, new_year_2017 + 27e3, "2017-01-01"),
            (DayInSecondsSince(GREGORIAN_START), 12_219_379_199.0, "1969-12-31"),
        ] {
            assert_eq!(unit.days(count), parse(moment), "{unit:?} {count}");
        }
        for millisecond in 0..1000 {
            let seconds = 13_802_400_000.0 + f64::from(millisecond) / 1e3;
            let moment = format!("2020-03-01 00:00:00.{millisecond:03}");
            assert_eq!(SecondsSince(GREGORIAN_START).days(seconds), parse(&moment), "{moment}");
        }
        assert_eq!(Seconds.days(-21_600.0), Some(-0.25));
    }

    #[test]
    fn a_count_beyond_the_calendar_is_no_date() {
        for unit in [Seconds, SecondsSince(YEAR_1960), LeapMilliseconds, Days, Weeks, Months(6), Year] {
            assert_eq!([1e300, f64::NEG_INFINITY, 9e15].map(|count| unit.days(count)), [None; 3], "{unit:?}");
        }
        assert_eq!([Days, Weeks, Months(6), Year].map(|unit| unit.days(9_999_999.0)), [None; 4]);
    }
}
