//! The files and flags of the control plane's four programs. File names are relative to the folder they run in.

use std::path::Path;

use serde_json::json;

use crate::control_plane::{ADMIN_USER, Controllers, Options, SYSTEM_USER};
use crate::credentials::Keys;

pub const SYSTEM_KUBECONFIG: &str = "system.kubeconfig";
pub const ETCD_DATA: &str = "etcd-data";
/// etcd wants a port even in the name of a socket file. A file keeps other users of the machine out.
pub const ETCD_SOCKET: &str = "etcd:2379";

/// What the programs read, by file name.
pub fn files(keys: &Keys, folder: &Path) -> Vec<(&'static str, String)> {
    let tokens = [ADMIN_USER, SYSTEM_USER].map(|user| format!("{},{user},{user},system:masters\n", keys.token(user)));
    // Pod and Service addresses are made up, and may be real on this machine's network. Calls to them (webhooks,
    // aggregated APIs, logs) are sent to a socket that does not exist, where they fail at once.
    let egress = json!({
        "apiVersion": "apiserver.k8s.io/v1beta1",
        "kind": "EgressSelectorConfiguration",
        "egressSelections": [{"name": "cluster", "connection": {
            "proxyProtocol": "HTTPConnect",
            "transport": {"uds": {"udsName": folder.join("no-pod-network").to_string_lossy()}},
        }}],
    });
    vec![
        ("ca.crt", keys.ca.clone()),
        ("server.crt", keys.server_certificate.clone()),
        ("server.key", keys.server_key.clone()),
        ("service-account.key", keys.service_account_key.clone()),
        ("service-account.pub", keys.service_account_public_key.clone()),
        ("tokens.csv", tokens.concat()),
        ("egress.json", egress.to_string()),
    ]
}

pub fn etcd() -> Vec<String> {
    flags(&[
        &format!("--data-dir={ETCD_DATA}"),
        &format!("--listen-client-urls=unix://{ETCD_SOCKET}"),
        &format!("--advertise-client-urls=unix://{ETCD_SOCKET}"),
        "--listen-peer-urls=unix://etcd:2380",
        "--initial-advertise-peer-urls=unix://etcd:2380",
        "--initial-cluster=default=unix://etcd:2380",
        "--enable-grpc-gateway=false",
        // The data is thrown away, and the only member need not wait to be elected.
        "--unsafe-no-fsync",
        "--heartbeat-interval=50",
        "--election-timeout=250",
    ])
}

pub fn api_server(port: u16, options: &Options) -> Vec<String> {
    let mut args = flags(&[
        &format!("--etcd-servers=unix://{ETCD_SOCKET}"),
        &format!("--secure-port={port}"),
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--cert-dir=.",
        "--tls-cert-file=server.crt",
        "--tls-private-key-file=server.key",
        "--token-auth-file=tokens.csv",
        "--authorization-mode=RBAC",
        "--allow-privileged",
        "--service-cluster-ip-range=10.96.0.0/16",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--service-account-key-file=service-account.pub",
        "--service-account-signing-key-file=service-account.key",
        "--egress-selector-config-file=egress.json",
        "--enable-priority-and-fairness=false",
        "--profiling=false",
    ]);
    if !options.admission_webhooks {
        args.push("--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook".to_owned());
    }
    args.extend(options.api_server_args.iter().cloned());
    args
}

pub fn controller_manager(controllers: Controllers) -> Option<Vec<String>> {
    let names = match controllers {
        Controllers::None => return None,
        Controllers::Housekeeping => "garbagecollector,namespace,serviceaccount,clusterrole-aggregation",
        Controllers::Jobs => {
            "garbagecollector,namespace,serviceaccount,clusterrole-aggregation,serviceaccount-token,job,\
             ttl-after-finished,persistentvolume-binder,pvc-protection,pv-protection"
        }
        // The simulated node sends no heartbeats and attaches no volumes.
        Controllers::All => "*,-nodelifecycle,-attachdetach",
    };
    let mut args = client_of_api_server();
    args.extend(flags(&[
        &format!("--controllers={names}"),
        "--root-ca-file=ca.crt",
        "--service-account-private-key-file=service-account.key",
        "--flex-volume-plugin-dir=volume-plugins",
    ]));
    Some(args)
}

pub fn scheduler() -> Vec<String> {
    client_of_api_server()
}

fn client_of_api_server() -> Vec<String> {
    flags(&[
        &format!("--kubeconfig={SYSTEM_KUBECONFIG}"),
        "--leader-elect=false",
        "--secure-port=0",
        "--kube-api-qps=200",
        "--kube-api-burst=400",
    ])
}

fn flags(flags: &[&str]) -> Vec<String> {
    flags.iter().map(|&flag| flag.to_owned()).collect()
}
