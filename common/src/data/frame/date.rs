//! Dates as days since 1970, with a time of day as their fraction.

use time::macros::{datetime, format_description};
use time::{Date, Duration, PrimitiveDateTime, Time};

const EPOCH: PrimitiveDateTime = datetime!(1970-01-01 0:00);
const MICROSECONDS_PER_DAY: f64 = 86_400e6;

/// The days in a span. Every source goes through whole microseconds, so that one moment is one number in all of them.
pub fn days_in(microseconds: i128) -> f64 {
    let per_day = MICROSECONDS_PER_DAY as i128;
    microseconds.div_euclid(per_day) as f64 + microseconds.rem_euclid(per_day) as f64 / MICROSECONDS_PER_DAY
}

pub fn days(moment: PrimitiveDateTime) -> f64 {
    days_in((moment - EPOCH).whole_microseconds())
}

/// The moment that some days stand for, to the millisecond. None if they are NaN, or beyond the year 9999.
pub fn moment(days: f64) -> Option<PrimitiveDateTime> {
    let milliseconds = Some((days * MICROSECONDS_PER_DAY / 1e3).round()).filter(|it| it.is_finite())?;
    EPOCH.checked_add(Duration::milliseconds(milliseconds as i64))
}

/// Reads `2020-03-01`, alone or with a time of day after a space or a `T`.
pub fn parse(text: &str) -> Option<f64> {
    let (day, time) = text.split_once([' ', 'T']).map_or((text, None), |(day, time)| (day, Some(time)));
    let day = Date::parse(day, format_description!("[year]-[month]-[day]")).ok()?;
    let clock = format_description!("[hour]:[minute][optional [:[second][optional [.[subsecond]]]]]");
    let time = time.map_or(Some(Time::MIDNIGHT), |time| Time::parse(time, clock).ok())?;
    Some(days(day.with_time(time)))
}

/// The form that [`parse`] reads, with a time only if it is not midnight. Days that are no date are shown as a number.
pub fn format(days: f64) -> String {
    let Some(moment) = moment(days) else { return crate::text::double(days) };
    match moment.as_hms_milli() {
        (0, 0, 0, 0) => moment.date().to_string(),
        (hour, minute, second, 0) => format!("{} {hour:02}:{minute:02}:{second:02}", moment.date()),
        (hour, minute, second, milli) => format!("{} {hour:02}:{minute:02}:{second:02}.{milli:03}", moment.date()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_are_days_since_1970_and_read_back() {
        for (text, days) in [
            ("1970-01-01", 0.0),
            ("2020-03-01", 18322.0),
            ("1957-07-02", -4566.0),
            ("1969-12-31 18:00:00", -0.25),
            ("1970-01-02 00:00:00.500", 1.0 + 0.5 / 86_400.0),
        ] {
            assert_eq!((parse(text), format(days)), (Some(days), text.into()));
        }
        assert_eq!(parse("2020-03-01T12:00"), Some(18322.5));
        assert_eq!(["2021-02-29", "01/03/2020", "2020-03-01 noon", "20200301"].map(parse), [None; 4]);
        assert_eq!(format(1e300), "1.0E300");
    }
}
