//! `probe-mismatch`: compares each probe with what its container serves.

use opwright_manifest::{items, text};
use opwright_project::Document;

use crate::dockerfile::{Flavor, Image, Runtime};
use crate::input::{Layout, Pod, Unit, is_masked, pods_of};
use crate::{Finding, Json, Place, Report, Rule, listed};

const PROBES: [&str; 3] = ["livenessProbe", "readinessProbe", "startupProbe"];
const ADDRESS_FLAGS: [&str; 3] = ["health-probe-bind-address", "health-probe-addr", "probe-addr"];
const BOTH_PATHS: &[&str] = &["/healthz", "/readyz"];
/// The ports on which runtimes serve probes, and nothing else.
const PROBE_PORTS: [u64; 2] = [6789, 8081];
/// A container with one of these in a name or an argument is an operator's.
const OPERATOR_SIGNS: [&str; 5] =
    ["WATCH_NAMESPACE", "OPERATOR_NAME", "ANSIBLE_", "--leader-election-id", "--watches-file"];
/// The release of Operator SDK that added `/readyz`, the address flag, and any probe port for Helm.
const PROBES_RELEASE: (u32, u32) = (1, 4);

struct Probe<'a> {
    name: &'a str,
    /// The workload, or the patch that gives it the probe.
    document: &'a Document,
    /// The dotted path of its `httpGet` or `tcpSocket`.
    field: String,
    /// `None` if it only connects.
    path: Option<&'a str>,
    port: u64,
}

/// One container, and all that is known of what runs in it.
struct Server<'a> {
    pod: &'a Pod<'a>,
    container: &'a Json,
    arguments: Vec<&'a str>,
    runtime: Runtime,
    /// The image that `runtime` was read from.
    base: &'a str,
    unit: &'a Unit,
}

pub fn check(unit: &Unit, image: Option<&Image>, report: &mut Report) {
    let pods = unit.pods();
    for pod in &pods {
        for container in items(&pod.template["spec"]["containers"]) {
            let probes = probes_of(unit, pod, container, report);
            let built = image.filter(|image| image.runtime != Runtime::Unknown || unit.layout == Layout::Project);
            let built = built.filter(|_| is_operator(pod, container, &pods));
            let own_image = text(&container["image"]);
            let (runtime, base) = match (built, Runtime::of_image(own_image)) {
                (Some(image), _) => (image.runtime, image.base.as_str()),
                (None, runtime @ Runtime::Sdk(_, Some(_))) => (runtime, own_image),
                (None, _) => (Runtime::Unknown, own_image),
            };
            let findings = argument_lists(unit, pod, container).into_iter().flat_map(|given| {
                let started = built.iter().flat_map(|image| &image.arguments).map(String::as_str);
                let server = Server { pod, container, arguments: started.chain(given).collect(), runtime, base, unit };
                Vec::from_iter(probes.iter().filter_map(|probe| server.mismatch(probe)))
            });
            let before = report.findings.len();
            report.findings.extend(findings);
            let is_placed = matches!(runtime, Runtime::Opwright | Runtime::Sdk(_, Some(_)));
            if let Some(image) = built.filter(|_| !is_placed && !probes.is_empty() && report.findings.len() == before) {
                let message = format!("the probes are unchecked: what {base} serves is not known");
                let help = "try the probes on the image, and then suppress this with that reason";
                report.add(Rule::ProbeMismatch.warning(image.base_place.clone(), message, help));
            }
        }
    }
}

/// Whether the container runs the image that the project builds.
pub(super) fn is_operator(pod: &Pod, container: &Json, pods: &[Pod]) -> bool {
    let (name, image) = (text(&container["name"]), text(&container["image"]));
    let is_alone =
        pods.iter().all(|other| other.name == pod.name) && items(&pod.template["spec"]["containers"]).len() == 1;
    let is_named_so =
        name.ends_with("manager") && pod.name.contains("controller") || name == "manager" || name.ends_with("operator");
    let repository = image.rsplit('/').next().unwrap_or_default().split([':', '@']).next().unwrap_or_default();
    let variables = items(&container["env"]).iter().map(|variable| text(&variable["name"]));
    let has_sign =
        variables.chain(words(container)).any(|word| OPERATOR_SIGNS.iter().any(|sign| word.starts_with(sign)));
    let is_built = repository == "controller" || repository.ends_with("operator");
    pod.kind == "Deployment" && !repository.ends_with("proxy") && (is_named_so || is_alone || has_sign || is_built)
}

/// The container's probes as kustomize's patches leave them. One on a port name that it lacks is reported here.
fn probes_of<'a>(unit: &'a Unit, pod: &Pod<'a>, container: &'a Json, report: &mut Report) -> Vec<Probe<'a>> {
    let patches = unit.of_kind(pod.kind).filter(|patch| unit.is_patch(patch) && patch.name() == pod.name);
    let own = Pod { path: pod.path.clone(), ..*pod };
    let mut layers = Vec::new();
    for layer in [own].into_iter().chain(patches.flat_map(pods_of).filter(|_| pod.document.kind() == pod.kind)) {
        let containers = items(&layer.template["spec"]["containers"]).iter().enumerate();
        let same = containers.filter(|(_, other)| other["name"] == container["name"]);
        layers.extend(
            same.map(|(index, same)| (layer.document, format!("{}.spec.containers[{index}]", layer.path), same)),
        );
    }
    let mut probes = Vec::new();
    for name in PROBES {
        let handlers = layers.iter().flat_map(|layer| ["httpGet", "tcpSocket"].map(|handler| (layer, handler)));
        let last = handlers.rev().find(|((.., written), handler)| !written[name][handler]["port"].is_null());
        let Some((&(document, ref at, written), handler)) = last else { continue };
        let (target, field) = (&written[name][handler], format!("{at}.{name}.{handler}"));
        let named =
            layers.iter().flat_map(|(.., layer)| items(&layer["ports"])).find(|port| port["name"] == target["port"]);
        let path = (handler == "httpGet").then(|| target["path"].as_str().unwrap_or("/"));
        match target["port"].as_u64().or_else(|| named?["containerPort"].as_u64()) {
            Some(port) => probes.push(Probe { name, document, field, path, port }),
            // Every render of a chart is searched for these.
            None if unit.layout == Layout::Chart => {}
            None if unit.may_hide(document, &format!("{at}.ports")) || is_masked(&written["ports"].to_string()) => {}
            None => report.findings.extend(unknown_port_name(written, name).map(|message| {
                let place = Place::of(document, &format!("{field}.port"));
                Rule::ProbeMismatch.error(place, message, "add the name to the container's `ports`, or give a number")
            })),
        }
    }
    probes
}

/// Kubernetes accepts such a probe, and it never succeeds.
pub(crate) fn unknown_port_name(container: &Json, probe: &str) -> Option<String> {
    let port = container[probe]["httpGet"]["port"].as_str().or(container[probe]["tcpSocket"]["port"].as_str())?;
    let is_name = opwright_manifest::names::is_label(port) && port.parse::<u16>().is_err() && !is_masked(port);
    (is_name && items(&container["ports"]).iter().all(|known| known["name"] != port)).then(|| {
        format!(
            "the {probe} of container {} asks for the port `{port}`, which it does not declare",
            text(&container["name"])
        )
    })
}

fn words(container: &Json) -> Vec<&str> {
    ["command", "args"].iter().flat_map(|key| items(&container[key])).map(text).collect()
}

/// The container's arguments as kustomize's patches leave them, and its own if they name an address too.
pub(super) fn argument_lists<'a>(unit: &'a Unit, pod: &Pod, container: &'a Json) -> Vec<Vec<&'a str>> {
    let own = words(container);
    if pod.document.kind() != "Deployment" {
        return vec![own];
    }
    let patches = unit.of_kind("Deployment").filter(|patch| unit.is_patch(patch) && patch.name() == pod.name);
    let containers = patches.flat_map(|patch| items(&patch.object["spec"]["template"]["spec"]["containers"]));
    let patch = containers.filter(|patch| patch["name"] == container["name"] && patch["args"].is_array()).last();
    let added = unit.patch_values.iter().filter_map(Json::as_str).filter(|value| value.starts_with("--"));
    let patched = added.chain(patch.map_or_else(|| own.clone(), words)).collect();
    let names_address = patch.is_some() && address_flag(&own).is_some();
    [patched].into_iter().chain(names_address.then_some(own)).collect()
}

/// The last flag that sets the address of the probes, and its value.
fn address_flag<'a>(arguments: &[&'a str]) -> Option<(&'a str, &'a str)> {
    arguments.iter().enumerate().rev().find_map(|(index, argument)| {
        let next = arguments.get(index + 1).copied().unwrap_or_default();
        let (flag, value) = argument.split_once(['=', ' ']).unwrap_or((argument, next));
        (flag.starts_with('-') && ADDRESS_FLAGS.contains(&flag.trim_start_matches('-')))
            .then_some((flag, value.trim_matches('"')))
    })
}

impl Server<'_> {
    fn mismatch(&self, probe: &Probe) -> Option<Finding> {
        let (field, served, help) = self.wrong_port(probe).or_else(|| self.wrong_path(probe))?;
        let message = format!(
            "the {} of {} asks for {} on port {}, but {served}",
            probe.name,
            self.pod.name,
            probe.path.unwrap_or("a connection"),
            probe.port
        );
        Some(Rule::ProbeMismatch.error(Place::of(probe.document, &format!("{}.{field}", probe.field)), message, help))
    }

    fn is_before_probes(&self) -> bool {
        matches!(self.runtime, Runtime::Sdk(_, Some(version)) if version < PROBES_RELEASE)
    }

    fn wrong_port(&self, probe: &Probe) -> Option<(&'static str, String, String)> {
        const NEWER_BASE: &str = "move the base image to v1.5 or later, or drop the probe";
        if self.is_served_by_another(probe) {
            return None;
        }
        let base = self.base;
        let (port, served) = match (address_flag(&self.arguments), self.runtime) {
            (_, Runtime::Sdk(flavor, Some(version)))
                if self.is_before_probes() && (flavor == Flavor::Helm || version < (0, 18)) =>
            {
                return Some(("port", format!("{base} has no port for probes"), NEWER_BASE.to_owned()));
            }
            (Some((flag, "0")), _) => {
                return Some(("port", format!("{flag}=0 turns the probes off"), format!("set {flag}=:{}", probe.port)));
            }
            (Some((flag, address)), _) if !self.is_before_probes() => {
                let (host, port) = address.rsplit_once(':')?;
                if ["127.0.0.1", "localhost"].contains(&host) && self.pod.template["spec"]["hostNetwork"] != true {
                    return Some((
                        "port",
                        format!("{flag}={address} cannot be reached from the node"),
                        format!("set {flag}=:{port}"),
                    ));
                }
                (port.parse().ok()?, format!("{flag}={address} serves probes on port {port}"))
            }
            // A file of settings may name the address.
            _ if self.arguments.iter().any(|argument| argument.starts_with("--config")) => return None,
            (_, Runtime::Sdk(Flavor::Ansible, Some(_))) => (6789, format!("{base} serves probes on port 6789")),
            (_, Runtime::Opwright) if crate::project::is_ansible_alone(self.unit) => {
                (6789, format!("{base} serves probes on port 6789 for Ansible"))
            }
            (_, Runtime::Sdk(Flavor::Helm, Some(_)) | Runtime::Opwright) => {
                (8081, format!("{base} serves probes on port 8081"))
            }
            _ => return None,
        };
        (probe.port != port).then(|| ("port", served, format!("probe port {port}")))
    }

    /// A probe may aim at the metrics, at a webhook, or at another container of the pod.
    fn is_served_by_another(&self, probe: &Probe) -> bool {
        let Some(asked) = probe.path else {
            return self.runtime == Runtime::Unknown || !PROBE_PORTS.contains(&probe.port);
        };
        let is_health_path = BOTH_PATHS.iter().any(|path| asked.starts_with(path));
        if self.runtime != Runtime::Unknown {
            return asked == "/metrics";
        }
        let port = probe.port.to_string();
        let names_port = |word: &str| word.split(|letter: char| !letter.is_ascii_digit()).any(|number| number == port);
        let containers = items(&self.pod.template["spec"]["containers"]);
        let others = containers.iter().filter(|other| !std::ptr::eq(*other, self.container)).flat_map(words);
        let own = self.arguments.iter().copied().filter(|word| !word.contains("probe") && !word.contains("metrics"));
        !is_health_path || others.chain(own.filter(|word| word.starts_with('-'))).any(names_port)
    }

    fn wrong_path(&self, probe: &Probe) -> Option<(&'static str, String, String)> {
        let paths = match self.runtime {
            Runtime::Sdk(_, Some(_)) if self.is_before_probes() => &BOTH_PATHS[..1],
            Runtime::Sdk(..) | Runtime::Opwright => BOTH_PATHS,
            Runtime::Unknown => return None,
        };
        let asked = format!("/{}", probe.path?.split('?').next().unwrap_or_default().trim_matches('/'));
        // Below each path, every check answers under its own name.
        let is_served = |path: &&str| ["", path, "/ping"].iter().any(|check| asked == format!("{path}{check}"));
        let help = if asked == "/readyz" {
            "probe /healthz, or move the base image to v1.5 or later"
        } else {
            "probe a path that is served"
        };
        (asked != "/metrics" && !paths.iter().any(is_served))
            .then(|| ("path", format!("{} serves only {}", self.base, listed(paths)), help.to_owned()))
    }
}
