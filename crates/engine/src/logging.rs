//! Writes `tracing` events to stderr in the forms that the `--zap-*` flags describe.

use std::fmt::{self, Write as _};
use std::io::{self, Write as _};
use std::str::FromStr;

use jiff::Timestamp;
use serde_json::Value as Json;
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

/// What is `None` follows `development`.
#[derive(Clone, Debug, Default)]
pub struct LogSettings {
    /// Changes the defaults to console lines at debug level, with the origin of warnings too.
    pub development: bool,
    pub encoder: Option<Encoder>,
    pub level: Option<Threshold>,
    /// From this level up, a line says where in the source it came from.
    pub stacktrace_level: Option<Threshold>,
    pub time_encoding: TimeEncoding,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoder {
    Json,
    Console,
}

/// The least severe level that counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Threshold(pub LevelFilter);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TimeEncoding {
    #[default]
    Rfc3339,
    Rfc3339Nano,
    Iso8601,
    Epoch,
    Millis,
    Nanos,
}

#[derive(Debug, thiserror::Error)]
#[error("expected {0}")]
pub struct UnknownSetting(&'static str);

/// Installs the process's logger. The first call wins.
pub fn init(settings: &LogSettings) {
    // A log that cannot be written must not stop the operator.
    let logger = Logger::new(settings, |line| drop(io::stderr().write_all(line.as_bytes())));
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(logger));
}

struct Logger {
    encoder: Encoder,
    level: LevelFilter,
    stacktrace_level: LevelFilter,
    time_encoding: TimeEncoding,
    write: Box<dyn Fn(&str) + Send + Sync>,
}

impl Logger {
    fn new(settings: &LogSettings, write: impl Fn(&str) + Send + Sync + 'static) -> Self {
        let (encoder, level, stacktrace_level) = match settings.development {
            true => (Encoder::Console, LevelFilter::DEBUG, LevelFilter::WARN),
            false => (Encoder::Json, LevelFilter::INFO, LevelFilter::ERROR),
        };
        Self {
            encoder: settings.encoder.unwrap_or(encoder),
            level: settings.level.map_or(level, |threshold| threshold.0),
            stacktrace_level: settings.stacktrace_level.map_or(stacktrace_level, |threshold| threshold.0),
            time_encoding: settings.time_encoding,
            write: Box::new(write),
        }
    }

    fn line(&self, source: &Metadata, mut fields: Fields) -> String {
        if *source.level() <= self.stacktrace_level {
            let origin = format!("{}:{}", source.file().unwrap_or_default(), source.line().unwrap_or_default());
            fields.set("stacktrace", origin.into());
        }
        let time = self.time_encoding.encode(Timestamp::now());
        let logger = source.target().trim_start_matches("opwright_").replace("::", ".");
        let level = if *source.level() == Level::TRACE { Level::DEBUG } else { *source.level() };
        match self.encoder {
            Encoder::Json => {
                let level = level.as_str().to_ascii_lowercase();
                let head =
                    [("level", level.into()), ("ts", time), ("logger", logger.into()), ("msg", fields.message.into())];
                json_object(head.iter().chain(&fields.named)) + "\n"
            }
            Encoder::Console => {
                let time = time.as_str().map_or_else(|| time.to_string(), str::to_owned);
                let message = fields.message.replace(char::is_control, " ");
                match fields.named.is_empty() {
                    true => format!("{time}\t{level}\t{logger}\t{message}\n"),
                    false => format!("{time}\t{level}\t{logger}\t{message}\t{}\n", json_object(&fields.named)),
                }
            }
        }
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Logger {
    /// Dependencies stay silent: they log request and response bodies, which may hold secrets.
    fn enabled(&self, source: &Metadata, _: Context<S>) -> bool {
        let is_ours = source.module_path().is_some_and(|module| module.starts_with("opwright"));
        is_ours && (source.is_span() || *source.level() <= self.level)
    }

    fn on_new_span(&self, attributes: &Attributes, id: &Id, context: Context<S>) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(fields);
        }
    }

    fn on_record(&self, id: &Id, values: &Record, context: Context<S>) {
        if let Some(span) = context.span(id)
            && let Some(fields) = span.extensions_mut().get_mut::<Fields>()
        {
            values.record(fields);
        }
    }

    fn on_event(&self, event: &Event, context: Context<S>) {
        let mut fields = Fields::default();
        for span in context.event_scope(event).into_iter().flat_map(|scope| scope.from_root()) {
            for (name, value) in span.extensions().get::<Fields>().iter().flat_map(|outer| &outer.named) {
                fields.set(name, value.clone());
            }
        }
        event.record(&mut fields);
        (self.write)(&self.line(event.metadata(), fields));
    }
}

#[derive(Default)]
struct Fields {
    message: String,
    named: Vec<(&'static str, Json)>,
}

impl Fields {
    fn set(&mut self, name: &'static str, value: Json) {
        match (name, value) {
            ("message", Json::String(message)) => self.message = message,
            (_, value) => {
                self.named.retain(|(earlier, _)| *earlier != name);
                self.named.push((name, value));
            }
        }
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.set(field.name(), format!("{value:?}").into());
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field.name(), value.into());
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.set(field.name(), value.into());
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.set(field.name(), value.into());
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.set(field.name(), value.into());
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.set(field.name(), value.into());
    }
}

/// Keeps the order of its members, which `serde_json`'s map would sort.
fn json_object<'a>(members: impl IntoIterator<Item = &'a (&'static str, Json)>) -> String {
    let mut object = String::from("{");
    for (position, (name, value)) in members.into_iter().enumerate() {
        let _ = write!(object, "{}{}:{value}", if position == 0 { "" } else { "," }, Json::from(*name));
    }
    object + "}"
}

impl TimeEncoding {
    fn encode(self, time: Timestamp) -> Json {
        match self {
            Self::Rfc3339 => format!("{time:.0}").into(),
            Self::Rfc3339Nano => time.to_string().into(),
            Self::Iso8601 => format!("{time:.3}").into(),
            Self::Epoch => time.as_duration().as_secs_f64().into(),
            Self::Millis => (time.as_microsecond() as f64 / 1e3).into(),
            Self::Nanos => i64::try_from(time.as_nanosecond()).unwrap_or(i64::MAX).into(),
        }
    }
}

impl FromStr for Encoder {
    type Err = UnknownSetting;

    fn from_str(name: &str) -> Result<Self, UnknownSetting> {
        match name.to_ascii_lowercase().as_str() {
            "json" => Ok(Self::Json),
            "console" => Ok(Self::Console),
            _ => Err(UnknownSetting("json or console")),
        }
    }
}

impl FromStr for Threshold {
    type Err = UnknownSetting;

    fn from_str(name: &str) -> Result<Self, UnknownSetting> {
        Ok(Self(match (name.to_ascii_lowercase().as_str(), name.parse::<u32>()) {
            ("panic", _) => LevelFilter::OFF,
            ("error", _) => LevelFilter::ERROR,
            ("warn", _) => LevelFilter::WARN,
            ("info", _) => LevelFilter::INFO,
            ("debug", _) | (_, Ok(1)) => LevelFilter::DEBUG,
            ("trace", _) | (_, Ok(2..)) => LevelFilter::TRACE,
            _ => return Err(UnknownSetting("debug, info, warn, error, panic or a verbosity above 0")),
        }))
    }
}

impl FromStr for TimeEncoding {
    type Err = UnknownSetting;

    fn from_str(name: &str) -> Result<Self, UnknownSetting> {
        match name.to_ascii_lowercase().as_str() {
            "rfc3339" => Ok(Self::Rfc3339),
            "rfc3339nano" => Ok(Self::Rfc3339Nano),
            "iso8601" => Ok(Self::Iso8601),
            "epoch" => Ok(Self::Epoch),
            "millis" => Ok(Self::Millis),
            "nanos" => Ok(Self::Nanos),
            _ => Err(UnknownSetting("rfc3339, rfc3339nano, iso8601, epoch, millis or nanos")),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use serde_json::json;

    use super::*;

    fn logged(settings: &LogSettings, events: impl FnOnce()) -> Vec<String> {
        let (sender, lines) = mpsc::channel();
        let logger = Logger::new(settings, move |line| sender.send(line.to_owned()).unwrap());
        tracing::subscriber::with_default(tracing_subscriber::registry().with(logger), events);
        lines.try_iter().collect()
    }

    #[test]
    fn an_event_is_one_json_line_with_the_fields_of_its_span() {
        let lines = logged(&LogSettings::default(), || {
            let _span = tracing::info_span!("pass", name = "demo").entered();
            tracing::debug!("hidden");
            tracing::info!(revision = 2, "two\n\"lines\"");
        });
        let [line] = &lines[..] else { panic!("{lines:?}") };
        assert!(line.starts_with(r#"{"level":"info","ts":""#), "{line}");
        let tail = r#""logger":"engine.logging.tests","msg":"two\n\"lines\"","name":"demo","revision":2}"#;
        assert!(line.ends_with(&format!("{tail}\n")), "{line}");
    }

    #[test]
    fn development_mode_sets_only_what_no_flag_does() {
        let events = || {
            tracing::debug!("detail");
            tracing::warn!("careful");
        };
        let mut settings = LogSettings { development: true, ..LogSettings::default() };
        let lines = logged(&settings, events);
        assert!(lines[0].ends_with("\tDEBUG\tengine.logging.tests\tdetail\n"), "{lines:?}");
        assert!(lines[1].contains("stacktrace"), "{lines:?}");

        settings.level = "info".parse().ok();
        settings.stacktrace_level = "panic".parse().ok();
        let lines = logged(&settings, events);
        assert!(lines.len() == 1 && lines[0].ends_with("\tcareful\n"), "{lines:?}");
    }

    #[test]
    fn time_is_written_in_each_of_zaps_encodings() {
        let time = Timestamp::new(1_700_000_000, 250_000_000).unwrap();
        let encoded = |name: &str| name.parse::<TimeEncoding>().unwrap().encode(time);
        assert_eq!(encoded("RFC3339"), "2023-11-14T22:13:20Z");
        assert_eq!(encoded("rfc3339nano"), "2023-11-14T22:13:20.25Z");
        assert_eq!(encoded("iso8601"), "2023-11-14T22:13:20.250Z");
        assert_eq!(encoded("epoch"), json!(1_700_000_000.25));
        assert_eq!(encoded("millis"), json!(1_700_000_000_250.0));
        assert_eq!(encoded("nanos"), json!(1_700_000_000_250_000_000_i64));
    }
}
