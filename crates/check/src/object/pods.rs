//! What Kubernetes demands of a pod's spec.

use opwright_manifest::{Quantity, items, names, text};

use super::{At, Fault, Violations};

pub(super) const PROTOCOLS: &[&str] = &["TCP", "UDP", "SCTP"];
const HANDLERS: [&str; 4] = ["exec", "httpGet", "tcpSocket", "grpc"];
const LABEL: &str = "at most 63 lower-case letters, digits and `-`";

pub(super) fn is_port_name(name: &str) -> bool {
    name.len() <= 15 && names::is_label(name) && name.contains(char::is_alphabetic) && !name.contains("--")
}

pub(super) fn check(spec: &At, found: &mut Violations) {
    check_with_claims(spec, &[], found);
}

/// `claims` are the volumes that a StatefulSet adds.
pub(super) fn check_with_claims(spec: &At, claims: &[&str], found: &mut Violations) {
    found.require(spec, &["containers"]);
    found.labels(&spec.key("nodeSelector"));
    found.one_of(&spec.key("dnsPolicy"), &["ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"]);
    let volumes = spec.key("volumes");
    found.unique(&volumes, "name");
    for volume in volumes.items() {
        found.require(&volume, &["name"]);
        found.text(&volume.key("name"), names::is_label, LABEL);
        let sources = [
            ("secret", "secretName"),
            ("configMap", "name"),
            ("persistentVolumeClaim", "claimName"),
            ("hostPath", "path"),
        ];
        for (source, key) in sources.into_iter().filter(|(source, _)| volume.value[source].is_object()) {
            found.require(&volume.key(source), &[key]);
        }
    }
    let mut mountable: Vec<_> = items(volumes.value).iter().map(|volume| text(&volume["name"])).collect();
    mountable.extend(claims);
    for list in ["containers", "initContainers"].map(|key| spec.key(key)) {
        found.unique(&list, "name");
        list.items().for_each(|container| check_container(&container, &mountable, found));
    }
}

fn check_container(container: &At, mountable: &[&str], found: &mut Violations) {
    found.require(container, &["name", "image"]);
    found.text(&container.key("name"), names::is_label, LABEL);
    found.one_of(&container.key("imagePullPolicy"), &["Always", "IfNotPresent", "Never"]);
    let ports = container.key("ports");
    found.unique(&ports, "name");
    for port in ports.items() {
        found.port(&port.key("containerPort"));
        found.text(&port.key("name"), is_port_name, "at most 15 lower-case letters, digits and `-`");
        found.one_of(&port.key("protocol"), PROTOCOLS);
    }
    for variable in container.key("env").items() {
        found.require(&variable, &["name"]);
        let source = variable.key("valueFrom");
        found.unless(
            source.is_empty() || variable.key("value").is_empty(),
            &source,
            Fault::Inconsistent,
            "cannot be set together with value",
        );
        for reference in
            ["secretKeyRef", "configMapKeyRef"].map(|key| source.key(key)).iter().filter(|at| !at.is_empty())
        {
            found.require(reference, &["name", "key"]);
        }
    }
    let mounts = container.key("volumeMounts");
    found.unique(&mounts, "mountPath");
    for mount in mounts.items() {
        found.require(&mount, &["name", "mountPath"]);
        let name = mount.key("name");
        found.unless(
            name.is_empty() || mountable.contains(&text(name.value)),
            &name,
            Fault::Inconsistent,
            "names no volume of the pod",
        );
    }
    for probe in ["livenessProbe", "readinessProbe", "startupProbe"]
        .map(|key| container.key(key))
        .iter()
        .filter(|at| !at.is_empty())
    {
        let handlers = HANDLERS.iter().filter(|handler| !probe.value[handler].is_null()).count();
        let fault = if handlers == 0 { Fault::Missing } else { Fault::Inconsistent };
        found.unless(handlers == 1, probe, fault, "must have exactly one of exec, httpGet, tcpSocket and grpc");
        for handler in ["httpGet", "tcpSocket"].map(|key| probe.key(key)).iter().filter(|at| !at.is_empty()) {
            found.port(&handler.key("port"));
            found.text(&handler.key("port"), is_port_name, "a number without quotes, or a port's name");
        }
    }
    let resources = container.key("resources");
    for (resource, request) in resources.key("requests").entries() {
        let amounts = Quantity::of(request.value).zip(Quantity::of(&resources.value["limits"][resource]));
        found.unless(
            amounts.is_none_or(|(request, limit)| request <= limit),
            &request,
            Fault::WrongValue,
            "is above its limit",
        );
    }
}
