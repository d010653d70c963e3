//! Reads a time that is written in a layout.

use super::layout::{OffsetStyle, Padding, Piece, Unit, meridiem, pieces};
use super::{Civil, MONTHS, Time, WEEKDAYS, Zone, days_to_month};

#[derive(Default)]
struct Reader<'a> {
    rest: &'a [u8],
    civil: Civil,
    month: Option<i64>,
    day: Option<i64>,
    year_day: Option<i64>,
    nanoseconds: i64,
    is_afternoon: Option<bool>,
    is_utc: bool,
    offset: Option<i64>,
    zone_name: String,
}

/// A time that names no zone is local.
pub(crate) fn parse(layout: &[u8], text: &[u8]) -> Option<Time> {
    let mut reader = Reader { rest: text, ..Reader::default() };
    let mut follows_space = false;
    for (index, piece) in pieces(layout).enumerate() {
        let is_space = matches!(piece, Piece::Literal(b' '));
        if !(std::mem::replace(&mut follows_space, is_space) && is_space) {
            reader.read(piece)?;
        }
        // Seconds may have a fraction that the layout does not show.
        if matches!(piece, Piece::Number(Unit::Second, _)) && matches!(reader.rest, [b'.' | b',', b'0'..=b'9', ..]) {
            let next = pieces(layout).skip(index + 1).find(|piece| !matches!(piece, Piece::Literal(_)));
            if !matches!(next, Some(Piece::Fraction { .. })) {
                reader.fraction(None)?;
            }
        }
    }
    reader.rest.is_empty().then(|| reader.finish())?
}

impl Reader<'_> {
    fn eat(&mut self, text: &[u8]) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    fn digits(&mut self, least: usize, most: usize) -> Option<i64> {
        let count = self.rest.iter().take(most).take_while(|byte| byte.is_ascii_digit()).count();
        let number = self.rest.split_off(..count)?.iter().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'));
        (count >= least).then_some(number)
    }

    fn read(&mut self, piece: Piece) -> Option<()> {
        match piece {
            Piece::Literal(b' ') => {
                (self.rest.is_empty() || self.eat(b" ")).then_some(())?;
                while self.eat(b" ") {}
            }
            Piece::Literal(byte) => self.eat(&[byte]).then_some(())?,
            Piece::Number(unit, padding) => self.number(unit, padding)?,
            Piece::MonthName { is_short } => self.month = Some(self.name(&MONTHS, is_short)? + 1),
            Piece::WeekdayName { is_short } => self.name(&WEEKDAYS, is_short).map(drop)?,
            Piece::Meridiem { is_upper } => {
                self.is_afternoon =
                    Some([false, true].into_iter().find(|pm| self.eat(meridiem(*pm, is_upper).as_bytes()))?);
            }
            Piece::ZoneName if self.eat(b"UTC") => self.is_utc = true,
            Piece::ZoneName => {
                let length = zone_name_length(self.rest)?;
                self.zone_name = String::from_utf8_lossy(self.rest.split_off(..length)?).into_owned();
            }
            Piece::Offset(style) if style.has_z && self.eat(b"Z") => self.is_utc = true,
            Piece::Offset(style) => self.offset = Some(self.read_offset(style)?),
            Piece::Fraction { drops_zeros: false, digits, .. } => self.fraction(Some(digits))?,
            Piece::Fraction { .. } if matches!(self.rest, [b'.' | b',', b'0'..=b'9', ..]) => self.fraction(None)?,
            Piece::Fraction { .. } => {}
        }
        Some(())
    }

    fn number(&mut self, unit: Unit, padding: Padding) -> Option<()> {
        let width = unit.width();
        for _ in (1..width).filter(|_| padding == Padding::Spaces) {
            self.eat(b" ");
        }
        let number = self.digits(if padding == Padding::Zeros && unit != Unit::Hour { width } else { 1 }, width)?;
        match (unit, number) {
            (Unit::Year, _) => self.civil.year = number,
            (Unit::ShortYear, _) => self.civil.year = number + if number >= 69 { 1900 } else { 2000 },
            (Unit::Month, 1..=12) => self.month = Some(number),
            (Unit::Day, _) => self.day = Some(number),
            (Unit::YearDay, _) => self.year_day = Some(number),
            (Unit::Hour, ..24) | (Unit::Hour12, ..=12) => self.civil.hour = number,
            (Unit::Minute, ..60) => self.civil.minute = number,
            (Unit::Second, ..60) => self.civil.second = number,
            _ => return None,
        }
        Some(())
    }

    fn name(&mut self, names: &[&str], is_short: bool) -> Option<i64> {
        (0..).zip(names).find_map(|(index, name)| {
            let name = &name.as_bytes()[..if is_short { 3 } else { name.len() }];
            let (start, rest) = self.rest.split_at_checked(name.len())?;
            start.eq_ignore_ascii_case(name).then(|| self.rest = rest).map(|()| index)
        })
    }

    fn read_offset(&mut self, style: OffsetStyle) -> Option<i64> {
        let sign = if self.eat(b"-") { -1 } else { self.eat(b"+").then_some(1)? };
        let mut offset = 0;
        for (index, (most, seconds)) in [(24, 3600), (60, 60), (60, 1)].into_iter().enumerate().take(style.parts) {
            (index == 0 || !style.has_colons || self.eat(b":")).then_some(())?;
            offset += seconds * self.digits(2, 2).filter(|part| *part <= most)?;
        }
        Some(sign * offset)
    }

    fn fraction(&mut self, exact_digits: Option<usize>) -> Option<()> {
        (self.eat(b".") || self.eat(b",")).then_some(())?;
        let available = self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let count = exact_digits.unwrap_or(available);
        (count <= available).then_some(())?;
        let digits = self.rest.split_off(..count)?;
        self.nanoseconds =
            (0..9).fold(0, |sum, at| sum * 10 + digits.get(at).map_or(0, |digit| i64::from(digit - b'0')));
        Some(())
    }

    fn finish(self) -> Option<Time> {
        let civil = self.date()?;
        let hour = self
            .is_afternoon
            .filter(|_| civil.hour <= 12)
            .map_or(civil.hour, |pm| civil.hour % 12 + 12 * i64::from(pm));
        let at = |zone: Zone| Time::from_civil(Civil { hour, ..civil }, self.nanoseconds, zone);
        let name = self.zone_name.clone();
        Some(match self.offset {
            _ if self.is_utc => at(Zone::utc()),
            Some(offset) => {
                let time = at(Zone::Fixed { name, offset });
                let (local_name, local_offset) = Zone::Local.at(time.seconds);
                let is_local = local_offset == offset && (self.zone_name.is_empty() || self.zone_name == local_name);
                if is_local { time.in_zone(Zone::Local) } else { time }
            }
            None if name.is_empty() || name == Zone::Local.at(at(Zone::Local).seconds).0 => at(Zone::Local),
            // Go takes an unknown abbreviation for UTC, and `GMT+3` for a UTC time to be shown at that offset.
            None => {
                let hours: i64 = name.strip_prefix("GMT").and_then(|hours| hours.parse().ok()).unwrap_or(0);
                at(Zone::utc()).in_zone(Zone::Fixed { name, offset: hours * 3600 })
            }
        })
    }

    fn date(&self) -> Option<Civil> {
        let year = self.civil.year;
        let (month, day) = match self.year_day {
            Some(year_day) => {
                let date = Civil::from_seconds(Civil { year, month: 1, day: year_day, ..Civil::default() }.seconds());
                let agrees =
                    self.month.is_none_or(|month| month == date.month) && self.day.is_none_or(|day| day == date.day);
                (agrees && date.year == year).then_some((date.month, date.day))?
            }
            None => (self.month.unwrap_or(1), self.day.unwrap_or(1)),
        };
        (1..=days_to_month(year, month + 1) - days_to_month(year, month)).contains(&day.into()).then_some(Civil {
            month,
            day,
            ..self.civil
        })
    }
}

/// How much of `text` looks like a zone's abbreviation.
fn zone_name_length(text: &[u8]) -> Option<usize> {
    let signed_hours = |text: &[u8]| {
        let length = 1 + text.get(1..)?.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let hours: i64 = str::from_utf8(&text[..length]).ok()?.parse().ok()?;
        (b"+-".contains(&text[0]) && (-23..=23).contains(&hours)).then_some(length)
    };
    match (text, text.iter().take_while(|byte| byte.is_ascii_uppercase()).count()) {
        ([b'C', b'h', b'S', b'T', ..] | [b'M', b'e', b'S', b'T', ..] | [b'W', b'I', b'T', b'A', ..], ..=4) => Some(4),
        ([b'G', b'M', b'T', rest @ ..], _) => Some(3 + signed_hours(rest).unwrap_or(0)),
        ([b'+' | b'-', _, _, ..], _) => signed_hours(text),
        (_, 3) => Some(3),
        (_, length @ (4 | 5)) if text[length - 1] == b'T' => Some(length),
        _ => None,
    }
}
