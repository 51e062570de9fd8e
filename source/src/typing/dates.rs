//! Dates and durations as people and programs write them.

use fedra_common::data::frame::date;
use fedra_common::{Error, Result};
use time::format_description::StaticFormatDescription;
use time::macros::format_description;
use time::parsing::Parsed;
use time::{Date, Duration, Month, Time};

/// Which of two numbers before a year is the day.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

const YEAR_FIRST: StaticFormatDescription = format_description!(
    version = 2,
    "[year][first [-] [/] [.]][month padding:none][first [-] [/] [.]][day padding:none]"
);
// The next four end where the year begins.
const DAY_FIRST: StaticFormatDescription = format_description!(
    version = 2,
    "[day padding:none][first [-] [/] [. ] [.]][month padding:none][first [-] [/] [. ] [.]]"
);
const MONTH_FIRST: StaticFormatDescription = format_description!(
    version = 2,
    "[month padding:none][first [-] [/] [. ] [.]][day padding:none][first [-] [/] [. ] [.]]"
);
const DAY_AND_NAME: StaticFormatDescription = format_description!(
    version = 2,
    "[day padding:none][optional [[first [-] [/] [. ] [ ]]]]\
     [first [[month repr:long case_sensitive:false]] [[month repr:short case_sensitive:false]]]\
     [optional [[first [-] [/] [. ] [, ] [ ]]]]"
);
const NAME_AND_DAY: StaticFormatDescription = format_description!(
    version = 2,
    "[first [[month repr:long case_sensitive:false]] [[month repr:short case_sensitive:false]]]\
     [first [-] [/] [. ] [ ]][day padding:none][first [-] [/] [, ] [ ]]"
);
const CLOCK: StaticFormatDescription =
    format_description!(version = 2, "[hour padding:none]:[minute][optional [:[second][optional [.[subsecond]]]]]");
const PERIOD: StaticFormatDescription = format_description!("[period case_sensitive:false]");
const OFFSET: StaticFormatDescription =
    format_description!(version = 2, "[offset_hour sign:mandatory][optional [[optional [:]][offset_minute]]]");

/// The days that a text stands for in each order of day and month. A form that has only one reading gives it twice.
#[derive(Clone, Copy)]
pub struct WrittenDate {
    day_first: Option<f64>,
    month_first: Option<f64>,
    lacks_century: bool,
}

impl WrittenDate {
    pub fn parse(text: &[u8]) -> Option<Self> {
        if let Some(days) = year_first(text) {
            return Some(Self { day_first: Some(days), month_first: Some(days), lacks_century: false });
        }
        let named = year_last(text, DAY_AND_NAME).or_else(|| year_last(text, NAME_AND_DAY));
        let [day_first, month_first] = [DAY_FIRST, MONTH_FIRST].map(|form| named.or_else(|| year_last(text, form)));
        let (_, lacks_century) = day_first.or(month_first)?;
        Some(Self { day_first: day_first.map(|it| it.0), month_first: month_first.map(|it| it.0), lacks_century })
    }

    pub fn days(self, order: DateOrder) -> Option<f64> {
        match order {
            DateOrder::DayFirst => self.day_first,
            DateOrder::MonthFirst => self.month_first,
        }
    }
}

/// What some dates show of the order of their days and months.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct DateFacts {
    lacks_century: bool,
    rules_out_day_first: bool,
    rules_out_month_first: bool,
    depends_on_order: bool,
}

impl DateFacts {
    pub fn with(self, date: WrittenDate) -> Self {
        Self {
            lacks_century: self.lacks_century || date.lacks_century,
            rules_out_day_first: self.rules_out_day_first || date.day_first.is_none(),
            rules_out_month_first: self.rules_out_month_first || date.month_first.is_none(),
            depends_on_order: self.depends_on_order || date.day_first != date.month_first,
        }
    }
}

/// The order in which all of a column's dates can be read, unless they leave it open or contradict each other.
pub fn order_of(dates: DateFacts, stated: Option<DateOrder>) -> Result<DateOrder> {
    const STATE_IT: &str = r#"state the read option dates = "dmy" if the day comes first, or dates = "mdy""#;
    if dates.lacks_century {
        return Err(Error::invalid("its dates have years of two digits, so their century is unclear")
            .with_help("export them with years of four digits; if they are no dates, state text in `types`"));
    }
    let fits =
        |order| !if order == DateOrder::DayFirst { dates.rules_out_day_first } else { dates.rules_out_month_first };
    match (stated, fits(DateOrder::DayFirst), fits(DateOrder::MonthFirst)) {
        (_, false, false) => Err(Error::invalid("some of its dates have the day first, and others the month")
            .with_help("write them all in one order, and state it with the read option `dates`")),
        (Some(order), ..) if fits(order) => Ok(order),
        (Some(_), ..) => {
            Err(Error::invalid("its dates do not have day and month in the order that `dates` states")
                .with_help(STATE_IT))
        }
        (None, true, true) if dates.depends_on_order => {
            Err(Error::invalid("its dates are ambiguous: day and month could be swapped").with_help(STATE_IT))
        }
        (None, true, _) => Ok(DateOrder::DayFirst),
        (None, false, true) => Ok(DateOrder::MonthFirst),
    }
}

/// Reads a date that starts with its year, as ISO 8601's do.
pub fn year_first(text: &[u8]) -> Option<f64> {
    let mut parsed = Parsed::new();
    let rest = parsed.parse_items(text, YEAR_FIRST).ok()?;
    moment(parsed.year()?, &parsed, rest)
}

/// Reads exactly `2020-03-01`, several times faster than [`year_first`].
#[inline]
pub fn plain(text: &[u8; 10]) -> Option<f64> {
    let [y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2] = *text else { return None };
    let digits = [y1, y2, y3, y4, m1, m2, d1, d2].map(|digit| i32::from(digit.wrapping_sub(b'0')));
    let packed = digits.iter().all(|&digit| digit < 10).then(|| digits.iter().fold(0, |sum, digit| 10 * sum + digit));
    of_digits(packed?)
}

/// The date whose digits are those of a number such as 20200301.
#[inline]
pub fn of_digits(number: i32) -> Option<f64> {
    const EPOCH: i32 = time::macros::date!(1970 - 01 - 01).to_julian_day();
    let month = Month::try_from((number / 100 % 100) as u8).ok()?;
    let date = Date::from_calendar_date(number / 10_000, month, (number % 100) as u8).ok()?;
    (date.year() > 0).then(|| f64::from(date.to_julian_day() - EPOCH))
}

/// Reads a date in a form that ends with its year, and tells whether that has only two digits.
fn year_last(text: &[u8], form: StaticFormatDescription) -> Option<(f64, bool)> {
    let mut parsed = Parsed::new();
    let rest = parsed.parse_items(text, form).ok()?;
    let (year, rest) = rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let number: i32 = str::from_utf8(year).ok()?.parse().ok()?;
    match year.len() {
        4 => Some((moment(number, &parsed, rest)?, false)),
        2 => Some((moment(2000 + number, &parsed, rest)?, true)),
        _ => None,
    }
}

/// The days of a date whose month and day are parsed, and after which `rest` may give a time.
fn moment(year: i32, parsed: &Parsed, rest: &[u8]) -> Option<f64> {
    let day = Date::from_calendar_date(year, parsed.month()?, parsed.day()?.get()).ok().filter(|_| year > 0)?;
    let time = match rest {
        [] => Duration::ZERO,
        [b' ' | b'T' | b':' | b',', time @ ..] => time_in_utc(time.trim_ascii_start())?,
        _ => return None,
    };
    Some(date::days(day.midnight().checked_add(time)?))
}

/// The time since midnight in UTC, for a time of day that may end in AM or PM, and in a zone.
fn time_in_utc(text: &[u8]) -> Option<Duration> {
    let mut parsed = Parsed::new();
    let rest = parsed.parse_items(text, CLOCK).ok()?.trim_ascii_start();
    // Recent versions of Windows and macOS put a narrow space before AM and PM.
    let rest = rest.strip_prefix("\u{202f}".as_bytes()).unwrap_or(rest);
    let zone = parsed.parse_items(rest, PERIOD).unwrap_or(rest).trim_ascii_start();
    let offset = match zone {
        b"" | b"Z" | b"UTC" | b"GMT" => 0,
        _ => {
            parsed.parse_items(zone, OFFSET).ok().filter(|rest| rest.is_empty())?;
            let minutes = 60 * i64::from(parsed.offset_hour()?).abs()
                + i64::from(parsed.offset_minute_signed().unwrap_or(0)).abs();
            if zone[0] == b'-' { -minutes } else { minutes }
        }
    };
    let hour = match (parsed.hour_24()?, parsed.hour_12_is_pm()) {
        (hour, None) => hour,
        (hour @ 1..=12, Some(is_pm)) => hour % 12 + 12 * u8::from(is_pm),
        _ => return None,
    };
    let (second, nanosecond) = (parsed.second().unwrap_or(0), parsed.subsecond().unwrap_or(0));
    let time = Time::from_hms_nano(hour, parsed.minute()?, second, nanosecond).ok()?;
    Some(time - Time::MIDNIGHT - Duration::minutes(offset))
}

/// Reads a duration as pandas, Python, R and PostgreSQL write it: `30 days`, `-1 days +23:00:00`, `1 day, 2:00:00`.
pub fn duration(text: &[u8]) -> Option<f64> {
    let (days, rest) = str::from_utf8(text).ok()?.split_once(" day")?;
    let rest = rest.strip_prefix('s').unwrap_or(rest);
    let clock = if rest.is_empty() { 0 } else { microseconds(rest.strip_prefix([',', ' '])?.trim_start())? };
    Some(date::days_in(Duration::days(days.parse::<i32>().ok()?.into()).whole_microseconds() + clock))
}

/// Reads hours and minutes, such as `36:30` or `1:05:30`. They may as well be a time of day, so they are a duration
/// only where that is stated.
pub fn hours(text: &[u8]) -> Option<f64> {
    microseconds(str::from_utf8(text).ok()?).map(date::days_in)
}

fn microseconds(clock: &str) -> Option<i128> {
    let (hours, rest) = clock.strip_prefix('-').unwrap_or(clock).split_once(':')?;
    let form = format_description!(version = 2, "[minute][optional [:[second][optional [.[subsecond]]]]]");
    let mut parsed = Parsed::new();
    parsed.parse_items(rest.as_bytes(), form).ok().filter(|rest| rest.is_empty())?;
    let span = Duration::hours(hours.parse::<u32>().ok()?.into())
        + Duration::minutes(parsed.minute()?.into())
        + Duration::new(parsed.second().unwrap_or(0).into(), parsed.subsecond().unwrap_or(0) as i32);
    Some(if clock.starts_with('-') { -span } else { span }.whole_microseconds())
}

/// Whether a text is a date in some reading, or a duration.
pub fn is_date_or_duration(text: &[u8]) -> bool {
    WrittenDate::parse(text).is_some() || duration(text).is_some()
}
