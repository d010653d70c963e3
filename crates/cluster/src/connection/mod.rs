//! Which cluster to talk to, as whom and by which way. Kubeconfigs mean here what they mean to kubectl.

mod credentials;
mod exec;
mod kubeconfig;
mod oidc;
mod route;
mod tls;
mod transport;

use std::env;
use std::path::{Path, PathBuf};

use self::credentials::{Credentials, Login};
use self::kubeconfig::Kubeconfig;
use self::route::{Route, parse_server};
use self::tls::{Pem, Trust};
pub use self::transport::Body;
pub(crate) use self::transport::Transport;
use crate::Error;

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// Which cluster to talk to. By default: `KUBECONFIG`, `~/.kube/config`, then the pod's service account.
#[derive(Clone, Debug, Default)]
pub struct Connection {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

/// All that a kubeconfig's context, or a pod, says about reaching the cluster.
struct Settings {
    /// With a scheme, and with no slash at its end.
    server: String,
    route: Route,
    trust: Trust,
    credentials: Credentials,
    /// The headers that ask for another user's rights.
    impersonation: http::HeaderMap,
    namespace: String,
}

impl Connection {
    /// Returns the way to the cluster and the default namespace. Credentials are fetched, but no request is sent.
    pub(crate) async fn open(&self) -> Result<(Transport, String), Error> {
        let settings = self.settings().map_err(Error::Config)?;
        let namespace = settings.namespace.clone();
        Ok((Transport::open(settings).await.map_err(Error::Config)?, namespace))
    }

    fn settings(&self) -> Result<Settings, String> {
        let context = self.context.as_deref();
        if let Some(path) = &self.kubeconfig {
            return Kubeconfig::read([path])?.settings(context);
        }
        // A kubeconfig that was asked for and is missing must not fall back to another cluster.
        if let Some(list) = env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
            let present: Vec<PathBuf> = env::split_paths(&list).filter(|path| is_present(path)).collect();
            if present.is_empty() {
                return Err(format!("KUBECONFIG names no file that exists: {}", list.display()));
            }
            return Kubeconfig::read(&present)?.settings(context);
        }
        let at_home = env::home_dir().map(|home| home.join(".kube/config")).filter(|path| is_present(path));
        let kubeconfig = Kubeconfig::read(&at_home)?;
        match (env::var("KUBERNETES_SERVICE_HOST"), env::var("KUBERNETES_SERVICE_PORT")) {
            (Ok(host), Ok(port)) if context.is_none() && !kubeconfig.has_current_context() => {
                in_pod(&host, &port, Path::new(SERVICE_ACCOUNT))
            }
            _ if at_home.is_some() => kubeconfig.settings(context),
            _ => Err("there is no ~/.kube/config, KUBECONFIG is not set, and this is no pod".into()),
        }
    }
}

/// A file that we may not even look for counts, so that reading it reports why.
fn is_present(path: &Path) -> bool {
    path.try_exists().unwrap_or(true)
}

fn in_pod(host: &str, port: &str, account: &Path) -> Result<Settings, String> {
    let address = if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
    let namespace = std::fs::read_to_string(account.join("namespace")).unwrap_or_else(|_| "default".into());
    Ok(Settings {
        server: parse_server(&address, true).map_err(|cause| format!("KUBERNETES_SERVICE_HOST {cause}"))?.0,
        // A pod's proxy variables are meant for what lies outside the cluster.
        route: Route::Direct,
        trust: Trust { authorities: Some(Pem::File(account.join("ca.crt"))), ..Trust::default() },
        credentials: Credentials {
            login: Login::TokenFile { path: account.join("token"), fallback: None },
            certificate: None,
        },
        impersonation: http::HeaderMap::new(),
        namespace: namespace.trim().to_owned(),
    })
}

fn read_file(path: &Path) -> Result<Vec<u8>, String> {
    std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
}
