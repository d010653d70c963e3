//! How `check` and `test` print their findings and choose their exit code.

use std::path::PathBuf;
use std::process::ExitCode;

use opwright_check::{Report, Severity, output as formats};

use crate::output;

#[derive(clap::Args)]
pub struct ReportArgs {
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Exit with 1 on warnings too
    #[arg(long)]
    strict: bool,
    /// A list of suppressions, besides a checked folder's .opwright-ignore.yaml
    #[arg(long, value_name = "FILE")]
    pub ignore_file: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Sarif,
    Junit,
}

impl ReportArgs {
    pub fn print(&self, report: &Report) -> anyhow::Result<ExitCode> {
        output::print(match self.format {
            Format::Text => formats::text(report),
            Format::Json => format!("{:#}\n", formats::json(report)),
            Format::Sarif => format!("{:#}\n", formats::sarif(report)),
            Format::Junit => formats::junit(report, self.strict),
        })?;
        output::tell(formats::summary(report));
        let fails = report.count(Severity::Error) > 0 || self.strict && !report.findings.is_empty();
        Ok(if fails { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}
