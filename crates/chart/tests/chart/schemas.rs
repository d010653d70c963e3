use std::net::TcpListener;

use serde_json::json;

use crate::*;

fn with_schema(schema: &Json, files: &[(&str, &str)]) -> Chart {
    load(&[&[("values.schema.json", schema.to_string().as_str())], files].concat()).unwrap()
}

#[test]
fn a_finding_names_the_path_and_not_the_value() {
    let chart = with_schema(&json!({"properties": {"a": {"items": {"type": "integer", "enum": [1]}}}}), &[]);
    let message = render(&chart, json!({"a": [1.0, "secret"]})).unwrap_err().to_string();
    assert!(message.contains(r#"demo: .Values.a.1: the value is not of type "integer""#), "{message}");
    assert!(!message.contains("secret"));
}

#[test]
fn a_file_reference_is_resolved_among_the_charts_files() {
    let parts =
        json!({"definitions": {"port": {"$ref": "#/definitions/int"}, "int": {"$ref": "int.json"}}}).to_string();
    let schema = json!({"properties": {"port": {"$ref": "file://./charts/demo/v1/parts.json#/definitions/port"}}});
    let chart = with_schema(&schema, &[("v1/parts.json", &parts), ("v1/int.json", r#"{"type": "integer"}"#)]);
    assert!(render(&chart, json!({"port": 80})).is_ok());
    assert_refused(render(&chart, json!({"port": "80"})), ".Values.port");
}

#[test]
fn a_reference_outside_the_chart_is_not_followed_and_refuses_nothing() {
    let (server, elsewhere) = (TcpListener::bind("127.0.0.1:0").unwrap(), TempDir::new().unwrap());
    write(&elsewhere.path().join("never.json"), "false");
    let remote = json!({"$ref": format!("http://{}/schema.json#/a", server.local_addr().unwrap())});
    let properties = json!({
        "a": remote,
        "b": {"$ref": format!("file://{}/never.json", elsewhere.path().display())},
        "c": {"oneOf": [remote, {"type": "string"}], "not": remote},
        "d": {"type": "boolean"},
    });
    let chart = with_schema(&json!({"properties": properties}), &[]);
    assert!(render(&chart, json!({"a": 1, "b": 1, "c": "x"})).is_ok());
    assert_refused(render(&chart, json!({"d": 1})), ".Values.d");
    server.set_nonblocking(true).unwrap();
    assert!(server.accept().is_err());
}

#[test]
fn a_schema_that_refers_to_itself_ends() {
    for schema in
        [json!({"$ref": "#"}), json!({"allOf": [{"$ref": "#/$defs/a"}], "$defs": {"a": {"anyOf": [{"$ref": "#"}]}}})]
    {
        assert!(render(&with_schema(&schema, &[]), json!({})).is_ok());
    }
}
