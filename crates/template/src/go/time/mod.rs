//! Go's `time.Time`: an instant in a zone, written and read by example layouts.

mod layout;
mod parse;

use std::sync::LazyLock;
use std::time::SystemTime;

use jiff::tz::TimeZone;

use super::duration::{self, SECOND};

pub(crate) use parse::parse;

pub(crate) const RFC_3339: &[u8] = b"2006-01-02T15:04:05.999999999Z07:00";
const DAY_SECONDS: i64 = 86_400;
/// The first of January of year 1, which is Go's zero time.
const ZERO_SECONDS: i64 = -62_135_596_800;

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const WEEKDAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

/// Reading the usual file directly saves listing the whole zone database.
static LOCAL: LazyLock<TimeZone> = LazyLock::new(|| match std::env::var_os("TZ") {
    Some(_) => TimeZone::try_system().unwrap_or(TimeZone::UTC),
    None => std::fs::read("/etc/localtime")
        .ok()
        .and_then(|data| TimeZone::tzif("Local", &data).ok())
        .unwrap_or(TimeZone::UTC),
});

pub(crate) fn month_name(month: i64) -> &'static str {
    MONTHS[(month - 1).rem_euclid(12) as usize]
}

pub(crate) fn weekday_name(day: i64) -> &'static str {
    WEEKDAYS[day.rem_euclid(7) as usize]
}

#[derive(Clone, Debug)]
pub(crate) enum Zone {
    Local,
    Named(TimeZone),
    Fixed { name: String, offset: i64 },
}

impl Zone {
    pub(crate) fn utc() -> Zone {
        Zone::Fixed { name: "UTC".into(), offset: 0 }
    }

    /// A zone of the IANA database, or UTC if there is none of this name.
    pub(crate) fn load(name: &str) -> Zone {
        match name {
            "Local" => Zone::Local,
            "" | "UTC" => Zone::utc(),
            // jiff ignores case; Go does not.
            _ => TimeZone::get(name)
                .ok()
                .filter(|zone| zone.iana_name() == Some(name))
                .map_or_else(Zone::utc, Zone::Named),
        }
    }

    /// The abbreviation, and the seconds east of UTC.
    fn at(&self, seconds: i64) -> (String, i64) {
        let rules = match self {
            Zone::Fixed { name, offset } => return (name.clone(), *offset),
            Zone::Local => &*LOCAL,
            Zone::Named(rules) => rules,
        };
        let nearest = if seconds < 0 { jiff::Timestamp::MIN } else { jiff::Timestamp::MAX };
        let info = rules.to_offset_info(jiff::Timestamp::from_second(seconds).unwrap_or(nearest));
        (info.abbreviation().to_owned(), info.offset().seconds().into())
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Time {
    pub(crate) seconds: i64,
    pub(crate) nanoseconds: i64,
    pub(crate) zone: Zone,
    /// The reading of the monotonic clock, which only `now` has and only printing shows.
    pub(crate) monotonic: Option<i64>,
}

/// What a calendar and a clock show.
#[derive(Clone, Copy, Default)]
pub(crate) struct Civil {
    pub(crate) year: i64,
    pub(crate) month: i64,
    pub(crate) day: i64,
    pub(crate) hour: i64,
    pub(crate) minute: i64,
    pub(crate) second: i64,
}

/// Days from 1970 to the first of a month, which may be out of range.
fn days_to_month(year: i64, month: i64) -> i128 {
    // Years that start in March have their leap day last.
    let months = i128::from(year) * 12 + i128::from(month) - 3;
    let (year, month) = (months.div_euclid(12), months.rem_euclid(12));
    365 * year + year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400) + (153 * month + 2) / 5 - 719_468
}

impl Civil {
    fn from_seconds(seconds: i64) -> Civil {
        let (days, clock) = (i128::from(seconds.div_euclid(DAY_SECONDS)), seconds.rem_euclid(DAY_SECONDS));
        let mut year = (1971 + (days * 400).div_euclid(146_097)) as i64;
        while days_to_month(year, 1) > days {
            year -= 1;
        }
        let month = (1..=12).rfind(|month| days_to_month(year, *month) <= days).unwrap_or(1);
        let day = (days - days_to_month(year, month)) as i64 + 1;
        Civil { year, month, day, hour: clock / 3600, minute: clock / 60 % 60, second: clock % 60 }
    }

    fn days(self) -> i128 {
        days_to_month(self.year, self.month) + i128::from(self.day) - 1
    }

    /// Seconds from 1970 if this were UTC.
    fn seconds(self) -> i64 {
        (self.days() * i128::from(DAY_SECONDS) + i128::from(self.hour * 3600 + self.minute * 60 + self.second)) as i64
    }

    pub(crate) fn year_day(self) -> i64 {
        (self.days() - days_to_month(self.year, 1)) as i64 + 1
    }

    /// Sunday is 0.
    pub(crate) fn weekday(self) -> i64 {
        (self.days() + 4).rem_euclid(7) as i64
    }
}

/// Nanoseconds since 1970, by the system's clock.
pub(crate) fn read_clock() -> i128 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_nanos() as i128)
}

impl Time {
    pub(crate) fn from_nanoseconds(total: i128, zone: Zone) -> Time {
        let (seconds, nanoseconds) = (total.div_euclid(SECOND.into()) as i64, total.rem_euclid(SECOND.into()) as i64);
        Time { seconds, nanoseconds, zone, monotonic: None }
    }

    pub(crate) fn from_seconds(seconds: i64, zone: Zone) -> Time {
        Time { seconds, nanoseconds: 0, zone, monotonic: None }
    }

    pub(crate) fn from_civil(civil: Civil, nanoseconds: i64, zone: Zone) -> Time {
        let wall = civil.seconds();
        let guess = wall.wrapping_sub(zone.at(wall).1);
        Time { seconds: wall.wrapping_sub(zone.at(guess).1), nanoseconds, zone, monotonic: None }
    }

    pub(crate) fn zero() -> Time {
        Time::from_seconds(ZERO_SECONDS, Zone::utc())
    }

    pub(crate) fn total_nanoseconds(&self) -> i128 {
        i128::from(self.seconds) * i128::from(SECOND) + i128::from(self.nanoseconds)
    }

    pub(crate) fn civil(&self) -> Civil {
        Civil::from_seconds(self.seconds.wrapping_add(self.zone.at(self.seconds).1))
    }

    pub(crate) fn in_zone(&self, zone: Zone) -> Time {
        Time::from_nanoseconds(self.total_nanoseconds(), zone)
    }

    pub(crate) fn add(&self, nanoseconds: i64) -> Time {
        let later = Time::from_nanoseconds(self.total_nanoseconds() + i128::from(nanoseconds), self.zone.clone());
        Time { monotonic: self.monotonic.and_then(|reading| reading.checked_add(nanoseconds)), ..later }
    }

    pub(crate) fn since(&self, earlier: &Time) -> i64 {
        duration::saturate(self.total_nanoseconds() - earlier.total_nanoseconds())
    }

    /// Down to a multiple of `unit` since the zero time, after adding `bias`.
    pub(crate) fn round_down(&self, unit: i64, bias: i64) -> Time {
        let biased = self.total_nanoseconds() + i128::from(bias);
        let excess = (biased - Time::zero().total_nanoseconds()).checked_rem_euclid(unit.max(0).into());
        Time::from_nanoseconds(excess.map_or(self.total_nanoseconds(), |excess| biased - excess), self.zone.clone())
    }

    pub(crate) fn format(&self, layout: &[u8]) -> Vec<u8> {
        layout::format(self, layout)
    }

    /// What Go's `String` method gives.
    pub(crate) fn to_text(&self) -> Vec<u8> {
        let mut text = self.format(b"2006-01-02 15:04:05.999999999 -0700 MST");
        if let Some(reading) = self.monotonic {
            let (sign, magnitude) = (if reading < 0 { '-' } else { '+' }, reading.unsigned_abs());
            text.extend(format!(" m={sign}{}.{:09}", magnitude / SECOND as u64, magnitude % SECOND as u64).bytes());
        }
        text
    }
}
