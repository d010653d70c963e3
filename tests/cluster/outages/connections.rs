//! Connections that fall silent, and servers that ask for patience.

use serde_json::json;

use super::NO_PERIOD;
use crate::harness::servers::{Greeting, Tunnel};
use crate::harness::{Case, Fault, be_very_patient, wait_until};
use crate::templates::SETTINGS;

/// The three operators wait at the same time, since each wait takes most of a minute.
#[test]
fn silent_connections_are_replaced_and_a_quiet_cluster_costs_only_watches() {
    be_very_patient();
    let [balanced, proxied, quiet] = [(); 3].map(|()| Case::new(&[SETTINGS]));
    let tunnel = Tunnel::start(Greeting::None);
    let behind_tunnel = balanced.operator().args(NO_PERIOD).through(&format!("https://{}", tunnel.address)).start();
    let [behind_proxy, idle] = [&proxied, &quiet].map(|case| case.operator().args(NO_PERIOD).start());
    let [first, second, _] = [&balanced, &proxied, &quiet].map(|case| case.install("web", json!({})));
    let watches_of_apps =
        || idle.proxy.requests().iter().filter(|it| it.is_watch() && it.path.contains("/apps?")).count();

    // Through the tunnel no ping is answered. The proxy ends the connection itself, and only the watch says nothing.
    tunnel.fall_silent();
    behind_proxy.proxy.silence_open_watches();
    first.set(json!({"greeting": "anybody?"}));
    second.set(json!({"greeting": "anybody?"}));

    for (case, operator) in [(&balanced, &behind_tunnel), (&proxied, &behind_proxy)] {
        case.object("ConfigMap", "web-settings").wait_for("/data/greeting", "anybody?");
        case.object("ConfigMap", "web-settings").delete();
        case.object("ConfigMap", "web-settings").wait_exists();
        wait_until("every watch to run", || operator.metric("opwright_broken_watches") == 0.0);
    }
    behind_proxy.wait_log("a watch is running again");
    wait_until("a watch to be renewed", || watches_of_apps() > 1);
    let requests = idle.proxy.requests();
    let last_write = requests.iter().rposition(|request| request.is_write()).unwrap();
    let renewal = requests.iter().rposition(|it| it.is_watch() && it.path.contains("/apps?")).unwrap();
    let lists = requests[last_write..].iter().filter(|request| request.path.contains("limit="));
    assert!(last_write < renewal && lists.count() == 0, "{requests:#?}");
}

#[test]
fn a_write_that_is_deferred_is_repeated_in_place() {
    let case = Case::new(&[SETTINGS]);
    let operator = case.operator().args(NO_PERIOD).start();
    let web = case.install("web", json!({}));

    for (skip, code) in [429, 500, 503].into_iter().enumerate() {
        operator.proxy.plan(Fault::Defer(code), skip);
        web.upgrade(json!({"greeting": code.to_string()}));

        let writes = operator.proxy.writes();
        let deferred = writes.iter().rposition(|write| write.code.is_none() && write != writes.last().unwrap());
        assert!(operator.proxy.has_struck());
        assert_eq!(writes[deferred.unwrap() + 1].path, writes[deferred.unwrap()].path);
    }
    assert_eq!(operator.metric("controller_runtime_reconcile_errors_total"), 0.0);
    assert!(!operator.log().contains("injected"));
}
