//! What the commands that make and ship a project share.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args as _;
use clap::error::ErrorKind;
use opwright_flux::FeatureGate;
use opwright_manifest::names::is_subdomain;
use opwright_project::image::{Image, Reference, Registry, Transport};
use opwright_project::install::RunFlags;
use opwright_project::kustomize::{self, Options, Purpose};
use opwright_project::{Error, Project};
use opwright_source::Url;

use super::kustomize::TreeArgs;
use super::run::{GoSwitch, parse_events_address};
use crate::builtins::BuiltinArgs;
use crate::output;

#[derive(clap::Args)]
pub struct ProjectArgs {
    /// The operator project's folder [default: ., or none with --builtin]
    dir: Option<PathBuf>,
    /// The watches file [default: DIR/watches.yaml]
    #[arg(long, value_name = "FILE")]
    watches_file: Option<PathBuf>,
    #[command(flatten)]
    builtins: BuiltinArgs,
    #[command(flatten)]
    tree: TreeArgs,
    /// Refuse a kustomization's remote bases and files; an installation of the built-in flux then refuses them too
    #[arg(long, go_switch())]
    no_remote_bases: Option<bool>,
}

impl ProjectArgs {
    pub fn dir(&self) -> &Path {
        self.dir.as_deref().unwrap_or(Path::new("."))
    }

    pub fn load(&self) -> Result<Project> {
        self.load_for(Purpose::Deploy, None)
    }

    /// `namespace` takes the place of the one in the project's Kustomize tree.
    pub fn load_for(&self, purpose: Purpose, namespace: Option<String>) -> Result<Project> {
        let options = Options { namespace, ..self.tree.options(purpose, self.no_remote_bases != Some(true)) };
        let watches_file = self.watches_file.as_deref();
        let folder = self.builtins.own_folder(self.dir.as_deref(), watches_file);
        let load = |folder| {
            Project::load(folder, watches_file, kustomize::load(folder, &options).tree.map_err(Error::Kustomize)?)
        };
        let project = self.builtins.project(folder.map(load).transpose()?)?;
        if let Some(tree) = &project.tree {
            tree.warnings.iter().for_each(output::warn);
            for failure in &tree.failures {
                output::warn(format_args!("the samples are read as they are written: {failure}"));
            }
        }
        project.warnings.iter().for_each(output::tell);
        Ok(project)
    }
}

// The flags of `run` that an installation of the built-in `flux` may need.
#[derive(clap::Args)]
#[command(next_help_heading = "With --builtin flux")]
pub struct FluxFlags {
    /// Have the operator refuse a source in another namespace
    #[arg(long, go_switch())]
    no_cross_namespace_refs: Option<bool>,
    /// Have the operator use this account for a resource that names none
    #[arg(long, value_name = "NAME", value_parser = parse_account)]
    default_service_account: Option<String>,
    /// Have the operator serve Kustomizations, or not [default: unless Flux's kustomize-controller runs]
    #[arg(long, go_switch())]
    serve_kustomizations: Option<bool>,
    /// Have the operator take age keys from this Secret for a Kustomization that names none
    #[arg(long, value_name = "NAME", value_parser = parse_secret)]
    sops_age_secret: Option<String>,
    /// Have the operator post its events to notification-controller at this URL
    #[arg(long, value_name = "URL", value_parser = parse_events_address)]
    events_addr: Option<Url>,
    /// Give the operator these feature gates of Flux's
    #[arg(long, value_name = "NAME=BOOL,…", value_delimiter = ',', value_parser = parse_gate)]
    feature_gates: Vec<String>,
}

impl FluxFlags {
    /// As `run` takes them.
    pub fn for_run(&self, args: &ProjectArgs, project: &Project) -> Result<Vec<String>> {
        let no_remote_bases = args.no_remote_bases.filter(|_| project.serves_flux());
        let given = [
            ("no-cross-namespace-refs", self.no_cross_namespace_refs.map(|is_on| is_on.to_string())),
            ("default-service-account", self.default_service_account.clone()),
            ("no-remote-bases", no_remote_bases.map(|is_on| is_on.to_string())),
            ("serve-kustomizations", self.serve_kustomizations.map(|is_on| is_on.to_string())),
            ("sops-age-secret", self.sops_age_secret.clone()),
            ("events-addr", self.events_addr.as_ref().map(Url::to_string)),
            ("feature-gates", Some(self.feature_gates.join(",")).filter(|gates| !gates.is_empty())),
        ];
        let given: Vec<_> = given.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        if let Some((name, _)) = given.first().filter(|_| !project.serves_flux()) {
            return Err(crate::cli::wrong_call(format!("--{name} needs --builtin flux")));
        }
        Ok(given.iter().map(|(name, value)| format!("--{name}={value}")).collect())
    }
}

/// An empty name, as from a variable that is not set, would leave every release with the operator's rights.
fn parse_account(text: &str) -> Result<String, &'static str> {
    is_subdomain(text).then(|| text.to_owned()).ok_or("expected the name of a ServiceAccount")
}

fn parse_secret(text: &str) -> Result<String, &'static str> {
    is_subdomain(text).then(|| text.to_owned()).ok_or("expected the name of a Secret")
}

fn parse_gate(text: &str) -> Result<String, String> {
    text.parse::<FeatureGate>().map(|_| text.to_owned())
}

#[derive(clap::Args)]
pub struct RegistryArgs {
    /// Talk to registries without TLS; one on loopback needs no flag
    #[arg(long)]
    plain_http: bool,
}

impl RegistryArgs {
    pub fn place_of(&self, name: &Reference) -> Registry {
        Registry::new(name, if self.plain_http { Transport::PlainHttp } else { Transport::Tls })
    }

    /// Prints the name with its digest, for `--image` or a catalog.
    pub fn push(&self, image: &Image, name: &Reference) -> Result<()> {
        output::tell(format_args!("Pushing {name}"));
        Ok(output::print(format!("{}\n", self.place_of(name).push(image)?))?)
    }
}

/// The name for an image that is still to be built, and so has no digest.
pub fn parse_tag(text: &str) -> Result<Reference, String> {
    let name = text.parse::<Reference>().map_err(|bad| bad.to_string())?;
    if name.has_digest() { Err("expected a name with a tag, not a digest".to_owned()) } else { Ok(name) }
}

pub fn run_flags() -> RunFlags {
    let mut command = super::run::Args::augment_args(clap::Command::new("run").disable_help_flag(true));
    command.build();
    let mut flags = RunFlags::new();
    for flag in command.get_arguments() {
        let needs_value = flag.get_num_args().is_some_and(|count| count.min_values() > 0);
        let names = flag.get_long().into_iter().chain(flag.get_all_aliases().into_iter().flatten());
        flags.extend(names.map(|name| (format!("--{name}"), needs_value)));
    }
    // `run` knows it only to refuse it.
    flags.remove("--config");
    flags
}

/// A bad name in a flag is a wrong call.
pub fn reported(error: Error) -> anyhow::Error {
    match error {
        Error::BadName { .. } => clap::Error::raw(ErrorKind::InvalidValue, format!("{error}\n")).into(),
        _ => error.into(),
    }
}
