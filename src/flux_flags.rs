//! The flags of Flux's source-controller and helm-controller that `run` has no twin of.

use std::path::PathBuf;

use opwright_source::limits::HelmLimits;

trait GoSwitch {
    /// Go's boolean flags: `--flag`, `--flag=true` or `--flag=false`.
    fn go_switch(self) -> Self;
}

impl GoSwitch for clap::Arg {
    fn go_switch(self) -> Self {
        let switch = self.num_args(0..=1).require_equals(true).default_missing_value("true").value_name("BOOL");
        switch.value_parser(clap::builder::BoolishValueParser::new()).hide_possible_values(true)
    }
}

#[derive(clap::Args)]
#[command(next_display_order = 900)]
pub struct FluxArgs {
    /// The folder for artifacts [default: a temporary one]
    #[arg(long, value_name = "DIR", env = "STORAGE_PATH")]
    storage_path: Option<PathBuf>,
    /// Where to serve artifacts; 0 turns that off
    #[arg(long, value_name = "ADDRESS", env = "STORAGE_ADDR", default_value = ":9090")]
    storage_addr: String,
    /// The host in the URLs of artifacts [default: that of --storage-addr]
    #[arg(long, value_name = "HOST", env = "STORAGE_ADV_ADDR")]
    storage_adv_addr: Option<String>,
    /// The largest index of a Helm repository
    #[arg(long, value_name = "BYTES", default_value_t = HelmLimits::default().index_bytes)]
    helm_index_max_size: u64,
    /// The largest chart from a Helm repository, as it is sent
    #[arg(long, value_name = "BYTES", default_value_t = HelmLimits::default().chart_bytes)]
    helm_chart_max_size: u64,
    /// Refuse a HelmRelease whose source is in another namespace
    #[arg(long, go_switch())]
    no_cross_namespace_refs: Option<bool>,
    /// The account for a HelmRelease that names none
    #[arg(long, value_name = "NAME")]
    default_service_account: Option<String>,
}

impl FluxArgs {
    pub fn settings(&self) -> opwright_flux::Settings {
        let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        opwright_flux::Settings {
            storage_path: self.storage_path.clone(),
            storage_address: self.storage_addr.clone(),
            advertised_address: given(&self.storage_adv_addr),
            helm_limits: HelmLimits { index_bytes: self.helm_index_max_size, chart_bytes: self.helm_chart_max_size },
            no_cross_namespace_refs: self.no_cross_namespace_refs == Some(true),
            default_service_account: given(&self.default_service_account),
        }
    }
}
