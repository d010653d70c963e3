//! Times and durations, with the methods that Go gives them.

use super::{Context, Function, Outcome, function};
use crate::Param::{Any, Text};
use crate::go::duration::{self, HOUR, MICROSECOND, MILLISECOND, MINUTE, SECOND};
use crate::go::time::{self, Civil, Time, Zone};
use crate::go::{fmt, strconv};
use crate::{Args, Budget, Fault, Field, IntType, Method, Param, Stringer, Struct, StructType, Value};

const STEPS_PER_TIME: usize = 16;
const DATE_LAYOUT: &[u8] = b"2006-01-02";
/// Go prints how long the process has run. Any fixed reading is as good, and keeps renders repeatable.
const MONOTONIC_READING: i64 = 50 * MILLISECOND;
static TIME: Param = Param::Struct(&TIME_TYPE);
static OTHER_TIME: [Param; 1] = [Param::Struct(&TIME_TYPE)];
const DURATION: Param = Param::Integer(IntType::Duration);

pub(super) static FUNCTIONS: &[Function] = &[
    function(&["now"], &[], |cx, _| Ok(to_value(&Time { monotonic: Some(MONOTONIC_READING), ..cx.now()? }))),
    function(&["date"], &[Text, Any], |cx, args| format(cx, args.text(0), args.value(1), b"Local")),
    function(&["dateInZone", "date_in_zone"], &[Text, Any, Text], |cx, args| {
        format(cx, args.text(0), args.value(1), args.text(2))
    }),
    function(&["htmlDate"], &[Any], |cx, args| format(cx, DATE_LAYOUT, args.value(0), b"Local")),
    function(&["htmlDateInZone"], &[Any, Text], |cx, args| format(cx, DATE_LAYOUT, args.value(0), args.text(1))),
    function(&["dateModify", "date_modify"], &[Text, TIME], |cx, args| {
        Ok(modify(cx, args)?.unwrap_or_else(|| args.value(1).clone()))
    }),
    function(&["mustDateModify", "must_date_modify"], &[Text, TIME], |cx, args| {
        modify(cx, args)?.ok_or_else(|| Fault::invalid("invalid duration"))
    }),
    function(&["toDate"], &[Text, Text], |cx, args| Ok(to_value(&parse(cx, args)?.unwrap_or_else(Time::zero)))),
    function(&["mustToDate"], &[Text, Text], |cx, args| {
        Ok(to_value(&parse(cx, args)?.ok_or_else(|| Fault::invalid("the text is not a time in this layout"))?))
    }),
    function(&["unixEpoch"], &[TIME], |cx, args| {
        Ok(time_of(&mut cx.budget, args.value(0))?.seconds.to_string().into())
    }),
    function(&["ago"], &[Any], |cx, args| {
        let then = time_or_now(cx, args.value(0))?;
        Ok(duration::format(duration::round(cx.now()?.since(&then), SECOND)).into())
    }),
    function(&["duration"], &[Any], |cx, args| {
        cx.budget.spend(STEPS_PER_TIME + args.value(0).as_str().map_or(0, |text| text.len()))?;
        let seconds = match args.value(0) {
            Value::Str(text) => strconv::parse_decimal_leniently(text),
            Value::Int(seconds, IntType::Int64) => *seconds,
            _ => 0,
        };
        Ok(duration::format(seconds.wrapping_mul(SECOND)).into())
    }),
    function(&["durationRound"], &[Any], largest_unit),
];

/// Sprig takes whatever is neither a time nor an integer for the present, a `float64` too.
fn time_or_now(cx: &mut Context, value: &Value) -> Result<Time, Fault> {
    match value {
        Value::Int(seconds, IntType::Int | IntType::Int64) => Ok(Time::from_seconds(*seconds, Zone::Local)),
        _ => value.as_struct().and_then(to_time).map_or_else(|| cx.now(), Ok),
    }
}

fn format(cx: &mut Context, layout: &[u8], value: &Value, zone: &[u8]) -> Outcome {
    const STEPS_TO_FIND_A_ZONE: usize = 2000;
    cx.budget.spend(if matches!(zone, b"Local" | b"UTC") {
        STEPS_PER_TIME
    } else {
        STEPS_TO_FIND_A_ZONE + zone.len()
    })?;
    let instant = time_or_now(cx, value)?.in_zone(Zone::load(&String::from_utf8_lossy(zone)));
    format_time(&mut cx.budget, &instant, layout)
}

fn format_time(budget: &mut Budget, instant: &Time, layout: &[u8]) -> Outcome {
    budget.spend(STEPS_PER_TIME + 3 * layout.len())?;
    Ok(instant.format(layout).into())
}

fn modify(cx: &mut Context, args: Args) -> Result<Option<Value>, Fault> {
    cx.budget.spend(args.text(0).len())?;
    let instant = time_of(&mut cx.budget, args.value(1))?;
    Ok(duration::parse(args.text(0)).map(|change| to_value(&instant.add(change))))
}

fn parse(cx: &mut Context, args: Args) -> Result<Option<Time>, Fault> {
    // After each seconds field, the reader looks through the layout again.
    let length = args.text(0).len();
    cx.budget.spend(STEPS_PER_TIME + args.text(1).len() + length.saturating_mul(1 + length / 16))?;
    Ok(time::parse(args.text(0), args.text(1)))
}

fn largest_unit(cx: &mut Context, args: Args) -> Outcome {
    const DAY: i64 = 24 * HOUR;
    cx.budget.spend(STEPS_PER_TIME + args.value(0).as_str().map_or(0, |text| text.len()))?;
    let nanoseconds = match args.value(0) {
        Value::Str(text) => duration::parse(text).unwrap_or(0),
        Value::Int(nanoseconds, IntType::Int64) => *nanoseconds,
        Value::Struct(structure) if let Some(then) = to_time(structure) => cx.now()?.since(&then),
        _ => 0,
    };
    let units = [(365 * DAY, "y"), (30 * DAY, "mo"), (DAY, "d"), (HOUR, "h"), (MINUTE, "m"), (SECOND, "s")];
    let unit = units.into_iter().find(|(unit, _)| nanoseconds.saturating_abs() > *unit);
    Ok(unit.map_or("0s".into(), |(unit, name)| format!("{}{name}", (nanoseconds / unit).abs()).into()))
}

/// A template can hold a time only in the local zone, which has no name here, or at a fixed offset.
pub(super) fn to_value(instant: &Time) -> Value {
    let (zone_name, offset) = match &instant.zone {
        Zone::Fixed { name, offset } => (name.as_str().into(), *offset),
        Zone::Local | Zone::Named(_) => (Value::Nil, 0),
    };
    let monotonic = instant.monotonic.map_or(Value::Nil, Value::int64);
    let fields = vec![
        Value::int64(instant.seconds),
        Value::int64(instant.nanoseconds),
        zone_name,
        Value::int64(offset),
        monotonic,
    ];
    Struct::new(&TIME_TYPE, fields).into()
}

pub(super) fn to_time(structure: &Struct) -> Option<Time> {
    let [seconds, nanoseconds, zone_name, offset, monotonic] = structure.values() else { return None };
    std::ptr::eq(structure.go_type(), &TIME_TYPE).then_some(())?;
    let offset = offset.as_int()?;
    let zone = zone_name.as_str().map_or(Zone::Local, |name| Zone::Fixed { name: name.to_string(), offset });
    Some(Time { seconds: seconds.as_int()?, nanoseconds: nanoseconds.as_int()?, zone, monotonic: monotonic.as_int() })
}

fn time_of(budget: &mut Budget, value: &Value) -> Result<Time, Fault> {
    budget.spend(STEPS_PER_TIME)?;
    value.as_struct().and_then(to_time).ok_or_else(|| Fault::invalid("expected a time"))
}

/// A method of a time. The body gets the time and the arguments.
macro_rules! time_method {
    ($name:literal, $params:expr, |$time:ident, $args:pat_param| $result:expr) => {
        Method {
            name: $name,
            params: $params,
            call: |budget, this, $args| {
                let $time = time_of(budget, this)?;
                Ok($result)
            },
        }
    };
}

static TIME_TYPE: StructType = StructType {
    name: "time.Time",
    fields: &[
        Field::new("seconds"),
        Field::new("nanoseconds"),
        Field::new("zone"),
        Field::new("offset"),
        Field::new("monotonic"),
    ],
    methods: &[
        Method {
            name: "Format",
            params: &[Text],
            call: |budget, this, args| time_of(budget, this).and_then(|time| format_time(budget, &time, args.text(0))),
        },
        STRING_METHOD,
        time_method!("Unix", &[], |time, _| Value::int64(time.seconds)),
        time_method!("UnixMilli", &[], |time, _| since_epoch(&time, MILLISECOND)),
        time_method!("UnixMicro", &[], |time, _| since_epoch(&time, MICROSECOND)),
        time_method!("UnixNano", &[], |time, _| since_epoch(&time, 1)),
        time_method!("UTC", &[], |time, _| to_value(&time.in_zone(Zone::utc()))),
        time_method!("Local", &[], |time, _| to_value(&time.in_zone(Zone::Local))),
        time_method!("Year", &[], |time, _| Value::int(time.civil().year)),
        time_method!("Month", &[], |time, _| Value::Int(time.civil().month, IntType::Month)),
        time_method!("Day", &[], |time, _| Value::int(time.civil().day)),
        time_method!("YearDay", &[], |time, _| Value::int(time.civil().year_day())),
        time_method!("Weekday", &[], |time, _| Value::Int(time.civil().weekday(), IntType::Weekday)),
        time_method!("Hour", &[], |time, _| Value::int(time.civil().hour)),
        time_method!("Minute", &[], |time, _| Value::int(time.civil().minute)),
        time_method!("Second", &[], |time, _| Value::int(time.civil().second)),
        time_method!("Nanosecond", &[], |time, _| Value::int(time.nanoseconds)),
        time_method!("IsZero", &[], |time, _| (time.since(&Time::zero()) == 0).into()),
        time_method!("Add", &[DURATION], |time, args| to_value(&time.add(args.int(0)))),
        time_method!("AddDate", &[Param::INT, Param::INT, Param::INT], |time, args| add_date(time, args)),
        time_method!("Truncate", &[DURATION], |time, args| to_value(&time.round_down(args.int(0), 0))),
        time_method!("Round", &[DURATION], |time, args| to_value(&time.round_down(args.int(0), args.int(0) / 2))),
        time_method!("Sub", &OTHER_TIME, |time, args| Value::Int(since_argument(&time, args), IntType::Duration)),
        time_method!("Compare", &OTHER_TIME, |time, args| Value::int(since_argument(&time, args).signum())),
        time_method!("Before", &OTHER_TIME, |time, args| (since_argument(&time, args) < 0).into()),
        time_method!("After", &OTHER_TIME, |time, args| (since_argument(&time, args) > 0).into()),
        time_method!("Equal", &OTHER_TIME, |time, args| (since_argument(&time, args) == 0).into()),
    ],
    stringer: Stringer::Value(|this| to_time(this).map(|time| time.to_text()).unwrap_or_default().into()),
    json_text: Some(|this| to_time(this).map(|time| time.format(time::RFC_3339)).unwrap_or_default().into()),
};

fn since_epoch(time: &Time, unit: i64) -> Value {
    Value::int64(time.total_nanoseconds().div_euclid(unit.into()) as i64)
}

fn since_argument(time: &Time, args: Args) -> i64 {
    to_time(args.structure(0)).map_or(0, |other| time.since(&other))
}

fn add_date(time: Time, args: Args) -> Value {
    let old = time.civil();
    let (year, month, day) =
        (old.year.wrapping_add(args.int(0)), old.month.wrapping_add(args.int(1)), old.day.wrapping_add(args.int(2)));
    to_value(&Time::from_civil(Civil { year, month, day, ..old }, time.nanoseconds, time.zone))
}

const STRING_METHOD: Method =
    Method { name: "String", params: &[], call: |budget, this, _| Ok(fmt::to_text(budget, this)?.into()) };

/// A method of a duration. The body gets the nanoseconds and the arguments.
macro_rules! duration_method {
    ($name:literal, $params:expr, |$length:ident, $args:pat_param| $result:expr) => {
        Method {
            name: $name,
            params: $params,
            call: |_, this, $args| {
                let $length = this.as_int().unwrap_or_default();
                Ok($result)
            },
        }
    };
}

static DURATION_METHODS: &[Method] = &[
    STRING_METHOD,
    duration_method!("Hours", &[], |length, _| duration::in_units(length, HOUR).into()),
    duration_method!("Minutes", &[], |length, _| duration::in_units(length, MINUTE).into()),
    duration_method!("Seconds", &[], |length, _| duration::in_units(length, SECOND).into()),
    duration_method!("Milliseconds", &[], |length, _| Value::int64(length / MILLISECOND)),
    duration_method!("Microseconds", &[], |length, _| Value::int64(length / MICROSECOND)),
    duration_method!("Nanoseconds", &[], |length, _| Value::int64(length)),
    duration_method!("Abs", &[], |length, _| Value::Int(length.saturating_abs(), IntType::Duration)),
    duration_method!("Round", &[DURATION], |length, args| Value::Int(
        duration::round(length, args.int(0)),
        IntType::Duration
    )),
    duration_method!("Truncate", &[DURATION], |length, args| Value::Int(
        length - length % args.int(0).max(1),
        IntType::Duration
    )),
];

pub(crate) fn integer_methods(int_type: IntType) -> &'static [Method] {
    match int_type {
        IntType::Duration => DURATION_METHODS,
        IntType::Month | IntType::Weekday => &[STRING_METHOD],
        _ => &[],
    }
}
