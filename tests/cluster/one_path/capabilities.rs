//! `.Capabilities` lists what Helm's does. `safety/unknowns.rs` has the APIs that are down.

use serde_json::json;

use crate::harness::text;
use crate::site::{Front, Site, for_both};

for_both!(capabilities_are_those_of_helm);

/// Other tests add groups at any time, so it lists only those of Kubernetes itself.
const LISTING: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data:
  apis: |
    {{- range sortAlpha .Capabilities.APIVersions }}
    {{- if regexMatch "^([a-z]+|[a-z.]+\\.k8s\\.io)/|^v1" . }}
    {{ . }}
    {{- end }}
    {{- end }}
"#;

fn capabilities_are_those_of_helm(front: Front) {
    let site = Site::new(front, &[LISTING]);
    let _operator = site.start();

    site.install(json!({}));
    site.case.helm(&["install", "by-helm", "chart"]);

    let [ours, helms] = ["web", "by-helm"].map(|name| site.case.object("ConfigMap", name).at("/data/apis"));
    assert_eq!(ours, helms);
    for kind in ["v1/Eviction", "apps/v1/Scale"] {
        assert!(text(&ours).lines().any(|api| api == kind), "{kind} is missing from {ours}");
    }
}
