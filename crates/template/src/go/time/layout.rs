//! Go's layouts, which show how `Mon Jan 2 15:04:05 MST 2006` would look.

use super::{Civil, Time, month_name, weekday_name};

#[derive(Clone, Copy)]
pub(super) enum Piece {
    Literal(u8),
    Number(Unit, Padding),
    MonthName { is_short: bool },
    WeekdayName { is_short: bool },
    Meridiem { is_upper: bool },
    ZoneName,
    Offset(OffsetStyle),
    Fraction { separator: u8, digits: usize, drops_zeros: bool },
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unit {
    Year,
    ShortYear,
    Month,
    Day,
    YearDay,
    Hour,
    Hour12,
    Minute,
    Second,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Padding {
    None,
    Zeros,
    Spaces,
}

#[derive(Clone, Copy)]
pub(super) struct OffsetStyle {
    /// Hours, then minutes, then seconds.
    pub(super) parts: usize,
    pub(super) has_colons: bool,
    pub(super) has_z: bool,
}

impl Unit {
    pub(super) fn width(self) -> usize {
        match self {
            Unit::Year => 4,
            Unit::YearDay => 3,
            _ => 2,
        }
    }

    fn of(self, civil: Civil) -> i64 {
        match self {
            Unit::Year => civil.year,
            Unit::ShortYear => civil.year.abs() % 100,
            Unit::Month => civil.month,
            Unit::Day => civil.day,
            Unit::YearDay => civil.year_day(),
            Unit::Hour => civil.hour,
            Unit::Hour12 => (civil.hour + 11) % 12 + 1,
            Unit::Minute => civil.minute,
            Unit::Second => civil.second,
        }
    }
}

/// Where one spelling starts another, the longer comes first.
const SPELLINGS: [(&[u8], Piece); 23] = [
    (b"January", Piece::MonthName { is_short: false }),
    (b"Jan", Piece::MonthName { is_short: true }),
    (b"Monday", Piece::WeekdayName { is_short: false }),
    (b"Mon", Piece::WeekdayName { is_short: true }),
    (b"MST", Piece::ZoneName),
    (b"PM", Piece::Meridiem { is_upper: true }),
    (b"pm", Piece::Meridiem { is_upper: false }),
    (b"2006", Piece::Number(Unit::Year, Padding::Zeros)),
    (b"002", Piece::Number(Unit::YearDay, Padding::Zeros)),
    (b"__2", Piece::Number(Unit::YearDay, Padding::Spaces)),
    (b"_2", Piece::Number(Unit::Day, Padding::Spaces)),
    (b"01", Piece::Number(Unit::Month, Padding::Zeros)),
    (b"02", Piece::Number(Unit::Day, Padding::Zeros)),
    (b"03", Piece::Number(Unit::Hour12, Padding::Zeros)),
    (b"04", Piece::Number(Unit::Minute, Padding::Zeros)),
    (b"05", Piece::Number(Unit::Second, Padding::Zeros)),
    (b"06", Piece::Number(Unit::ShortYear, Padding::Zeros)),
    (b"15", Piece::Number(Unit::Hour, Padding::Zeros)),
    (b"1", Piece::Number(Unit::Month, Padding::None)),
    (b"2", Piece::Number(Unit::Day, Padding::None)),
    (b"3", Piece::Number(Unit::Hour12, Padding::None)),
    (b"4", Piece::Number(Unit::Minute, Padding::None)),
    (b"5", Piece::Number(Unit::Second, Padding::None)),
];

pub(super) fn pieces(mut layout: &[u8]) -> impl Iterator<Item = Piece> {
    std::iter::from_fn(move || {
        let literal = Piece::Literal(*layout.first()?);
        let (piece, length) = special_piece(layout).unwrap_or((literal, 1));
        layout = &layout[length..];
        Some(piece)
    })
}

fn special_piece(layout: &[u8]) -> Option<(Piece, usize)> {
    match layout {
        [first @ (b'-' | b'Z'), rest @ ..] => {
            let spelling = ["070000", "07:00:00", "0700", "07:00", "07"]
                .into_iter()
                .find(|text| rest.starts_with(text.as_bytes()))?;
            let parts = spelling.bytes().filter(u8::is_ascii_digit).count() / 2;
            Some((
                Piece::Offset(OffsetStyle { parts, has_colons: spelling.contains(':'), has_z: *first == b'Z' }),
                1 + spelling.len(),
            ))
        }
        [separator @ (b'.' | b','), digit @ (b'0' | b'9'), ..] => {
            let digits = layout[1..].iter().take_while(|byte| *byte == digit).count();
            let piece = Piece::Fraction { separator: *separator, digits, drops_zeros: *digit == b'9' };
            (!layout.get(1 + digits).is_some_and(u8::is_ascii_digit)).then_some((piece, 1 + digits))
        }
        _ if layout.starts_with(b"_2006") => None,
        _ => {
            let (spelling, piece) =
                SPELLINGS.iter().find(|(spelling, _)| spelling[0] == layout[0] && layout.starts_with(spelling))?;
            let is_short_name =
                matches!(piece, Piece::MonthName { is_short: true } | Piece::WeekdayName { is_short: true });
            (!(is_short_name && layout.get(3).is_some_and(u8::is_ascii_lowercase))).then_some((*piece, spelling.len()))
        }
    }
}

pub(super) fn format(time: &Time, layout: &[u8]) -> Vec<u8> {
    let (zone_name, offset) = time.zone.at(time.seconds);
    let civil = time.civil();
    let name = |name: &str, is_short: bool| name[..if is_short { 3 } else { name.len() }].to_owned();
    let mut out = Vec::with_capacity(layout.len() + 16);
    for piece in pieces(layout) {
        let text = match piece {
            Piece::Literal(byte) => {
                out.push(byte);
                continue;
            }
            Piece::Number(unit, padding) => {
                let (number, width) = (unit.of(civil), unit.width());
                match padding {
                    Padding::None => number.to_string(),
                    Padding::Zeros => format!("{number:00$}", width + usize::from(number < 0)),
                    Padding::Spaces => format!("{number:width$}"),
                }
            }
            Piece::MonthName { is_short } => name(month_name(civil.month), is_short),
            Piece::WeekdayName { is_short } => name(weekday_name(civil.weekday()), is_short),
            Piece::Meridiem { is_upper } => meridiem(civil.hour >= 12, is_upper).to_owned(),
            Piece::ZoneName if !zone_name.is_empty() => zone_name.clone(),
            Piece::ZoneName => format_offset(offset, OffsetStyle { parts: 2, has_colons: false, has_z: false }),
            Piece::Offset(style) => format_offset(offset, style),
            Piece::Fraction { separator, digits, drops_zeros } => {
                let mut text = format!("{}{:09}", char::from(separator), time.nanoseconds);
                text.truncate(1 + digits);
                if drops_zeros { text.trim_end_matches('0').trim_end_matches(['.', ',']).to_owned() } else { text }
            }
        };
        out.extend_from_slice(text.as_bytes());
    }
    out
}

pub(super) fn meridiem(is_afternoon: bool, is_upper: bool) -> &'static str {
    [["am", "AM"], ["pm", "PM"]][usize::from(is_afternoon)][usize::from(is_upper)]
}

fn format_offset(offset: i64, style: OffsetStyle) -> String {
    if offset == 0 && style.has_z {
        return "Z".into();
    }
    let magnitude = offset.abs();
    let parts = [magnitude / 3600, magnitude / 60 % 60, magnitude % 60].map(|part| format!("{part:02}"));
    format!(
        "{}{}",
        if offset / 60 < 0 { '-' } else { '+' },
        parts[..style.parts].join(if style.has_colons { ":" } else { "" })
    )
}
