//! Reads YAML as Helm does, with spans, and writes it as toYaml does.
