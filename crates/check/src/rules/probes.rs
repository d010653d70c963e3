//! `probe-mismatch`: compares each HTTP probe with what its container serves.

use opwright_manifest::{items, text};

use crate::dockerfile::{Flavor, Image, Runtime};
use crate::input::{Layout, Pod, Unit};
use crate::{Finding, Json, Place, Report, Rule, listed};

const PROBES: [&str; 3] = ["livenessProbe", "readinessProbe", "startupProbe"];
const ADDRESS_FLAGS: [&str; 3] = ["health-probe-bind-address", "health-probe-addr", "probe-addr"];
const BOTH_PATHS: &[&str] = &["/healthz", "/readyz"];
/// The release of Operator SDK that added `/readyz`, the address flag, and any probe port for Helm.
const PROBES_RELEASE: (u32, u32) = (1, 4);

struct Probe<'a> {
    name: &'a str,
    /// The dotted path of its `httpGet`.
    field: String,
    path: &'a str,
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
}

pub fn check(unit: &Unit, image: Option<&Image>, report: &mut Report) {
    let pods = unit.pods();
    for pod in &pods {
        for (index, container) in items(&pod.template["spec"]["containers"]).iter().enumerate() {
            let probes = probes_of(pod, index, report);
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
                let server = Server { pod, container, arguments: started.chain(given).collect(), runtime, base };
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
fn is_operator(pod: &Pod, container: &Json, pods: &[Pod]) -> bool {
    let (name, image) = (text(&container["name"]), text(&container["image"]));
    let is_alone = pods.len() == 1 && items(&pod.template["spec"]["containers"]).len() == 1;
    let is_named_so =
        name.ends_with("manager") && pod.name.contains("controller") || name == "manager" || name.ends_with("operator");
    pod.kind == "Deployment"
        && !image.contains("proxy")
        && (is_named_so || is_alone || image.starts_with("controller:"))
}

/// A probe on a port name that the container lacks is reported here.
fn probes_of<'a>(pod: &'a Pod, index: usize, report: &mut Report) -> Vec<Probe<'a>> {
    let container = &pod.template["spec"]["containers"][index];
    let mut probes = Vec::new();
    for name in PROBES {
        let Some(get) = container[name].get("httpGet") else { continue };
        let field = format!("{}.spec.containers[{index}].{name}.httpGet", pod.path);
        let named = items(&container["ports"]).iter().find(|port| port["name"] == get["port"]);
        match get["port"].as_u64().or_else(|| named?["containerPort"].as_u64()) {
            Some(port) => probes.push(Probe { name, field, path: get["path"].as_str().unwrap_or("/"), port }),
            None => report.findings.extend(unknown_port_name(container, name).map(|message| {
                let place = Place::of(pod.document, &format!("{field}.port"));
                Rule::ProbeMismatch.error(place, message, "add the name to the container's `ports`, or give a number")
            })),
        }
    }
    probes
}

/// Kubernetes accepts such a probe, and it never succeeds.
pub(crate) fn unknown_port_name(container: &Json, probe: &str) -> Option<String> {
    let port = container[probe]["httpGet"]["port"].as_str().or(container[probe]["tcpSocket"]["port"].as_str())?;
    let is_name = opwright_manifest::names::is_label(port) && port.parse::<u16>().is_err() && !port.starts_with("xxxx");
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
fn argument_lists<'a>(unit: &'a Unit, pod: &Pod, container: &'a Json) -> Vec<Vec<&'a str>> {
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
            probe.name, self.pod.name, probe.path, probe.port
        );
        Some(Rule::ProbeMismatch.error(
            Place::of(self.pod.document, &format!("{}.{field}", probe.field)),
            message,
            help,
        ))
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
            (_, Runtime::Sdk(Flavor::Helm, Some(_)) | Runtime::Opwright) => {
                (8081, format!("{base} serves probes on port 8081"))
            }
            _ => return None,
        };
        (probe.port != port).then(|| ("port", served, format!("probe port {port}")))
    }

    /// A probe may aim at the metrics, at a webhook, or at another container of the pod.
    fn is_served_by_another(&self, probe: &Probe) -> bool {
        let is_health_path = BOTH_PATHS.iter().any(|path| probe.path.starts_with(path));
        if self.runtime != Runtime::Unknown {
            return probe.path == "/metrics";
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
        let asked = format!("/{}", probe.path.split('?').next().unwrap_or_default().trim_matches('/'));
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
