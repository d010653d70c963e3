//! `opwright create api`

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::ArgGroup;
use opwright_project::scaffold::{self, NewApi, Plugin, Scaffold};

use super::shipping::reported;
use crate::charts::{ChartArgs, ChartOnDisk};
use crate::cli::wrong_call;
use crate::output;

const ASKING_FLAGS: [&str; 6] = ["helm_chart", "group", "version", "kind", "generate_playbook", "generate_role"];

#[derive(clap::Subcommand)]
pub enum Args {
    /// Add a kind to the project in this folder, or give one of its kinds a new version, chart or CRD
    #[command(group = ArgGroup::new("what").args(ASKING_FLAGS).multiple(true).required(true))]
    Api {
        #[command(flatten)]
        api: ApiArgs,
        #[command(flatten)]
        writing: WritingArgs,
    },
}

#[derive(clap::Args)]
pub struct ApiArgs {
    #[command(flatten)]
    chart: ChartArgs,
    /// The API group, to which the project's domain is added [default: charts, or roles]
    #[arg(long)]
    group: Option<String>,
    /// The API version; for a kind that exists, one to add [default: the watched one, or v1alpha1]
    #[arg(long)]
    version: Option<String>,
    /// The kind [default: the one that the other flags fit, or the chart's name]
    #[arg(long)]
    kind: Option<String>,
    /// For Ansible: run the kind's role from a playbook
    #[arg(long, conflicts_with = "helm_chart")]
    generate_playbook: bool,
    /// A role is always written.
    #[arg(long, hide = true, conflicts_with = "helm_chart")]
    generate_role: bool,
}

#[derive(clap::Args)]
pub struct WritingArgs {
    /// Replace files that exist; a CRD follows its chart and keeps your additions
    #[arg(long)]
    pub force: bool,
    /// helm or ansible [default: the project's, or helm]
    #[arg(long, value_name = "NAME", value_parser = parse_plugin)]
    pub plugins: Option<Plugin>,
}

/// Takes Operator SDK's long names too.
fn parse_plugin(text: &str) -> Result<Plugin, &'static str> {
    match text.trim_end_matches("/v1").trim_end_matches(".sdk.operatorframework.io") {
        "helm" => Ok(Plugin::Helm),
        "ansible" => Ok(Plugin::Ansible),
        _ => Err("expected helm or ansible"),
    }
}

impl ApiArgs {
    /// `None` where no flag asks for a kind. Keep the chart for as long as the request.
    pub fn request(self, plugin: Option<Plugin>) -> Result<(Option<NewApi>, Option<ChartOnDisk>)> {
        let Self { chart, group, version, kind, generate_playbook, generate_role } = self;
        let implied = chart
            .is_given()
            .then_some(Plugin::Helm)
            .or((generate_playbook || generate_role).then_some(Plugin::Ansible));
        if plugin.zip(implied).is_some_and(|(named, implied)| named != implied) {
            return Err(wrong_call(
                "--helm-chart is for Helm, and --generate-role and --generate-playbook are for Ansible",
            ));
        }
        let is_asked = implied.is_some() || [&group, &version, &kind].iter().any(|flag| flag.is_some());
        let fetched = chart.obtain()?;
        let (chart, plugin) = (fetched.as_ref().map(|chart| chart.path.clone()), plugin.or(implied));
        let request = NewApi { group, version, kind, chart, plugin, with_playbook: generate_playbook };
        Ok((is_asked.then_some(request), fetched))
    }
}

pub fn run(Args::Api { api, writing }: Args) -> Result<ExitCode> {
    let (request, _chart) = api.request(writing.plugins)?;
    tell(&scaffold::create_api(Path::new("."), &request.unwrap_or_default(), writing.force).map_err(reported)?)
}

pub fn tell(made: &Scaffold) -> Result<ExitCode> {
    made.warnings.iter().for_each(output::warn);
    output::print(made.paths.iter().map(|path| format!("{}\n", path.display())).collect::<String>())?;
    Ok(ExitCode::SUCCESS)
}
