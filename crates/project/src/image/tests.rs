use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc;
use std::{fs, thread};

use super::*;
use crate::testing::{Folder, WATCH};

fn base() -> Image {
    Image { config: json!({"config": {"Entrypoint": ["operator"]}}), layers: Vec::new() }
}

fn files_in(layer: &Blob) -> Vec<String> {
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(&layer.content[..]));
    let files = archive.entries().unwrap().flatten().filter(|entry| !entry.header().entry_type().is_dir());
    files.map(|entry| entry.path().unwrap().display().to_string()).collect()
}

#[test]
fn the_image_has_what_the_chart_reads_and_nothing_else_from_the_folder() {
    let folder = Folder::with_chart(&[(".helmignore", "*.txt"), ("notes.txt", "secret")]);
    folder.write("helm-charts/widget/templates/a.yaml", r#"# {{ .Files.Get "files/dashboard.json" }}"#);
    folder.write(".env", "secret").write("common/dashboard.json", "{}");
    std::os::unix::fs::symlink("../../common", folder.path("helm-charts/widget/files")).unwrap();
    folder.write("watches.yaml", &WATCH.replace("chart: ", "chart: /opt/helm/"));
    let expected = [
        "PROJECT",
        "config/crd/bases/crds.yaml",
        "helm-charts/widget/.helmignore",
        "helm-charts/widget/Chart.yaml",
        "helm-charts/widget/files/dashboard.json",
        "helm-charts/widget/templates/a.yaml",
        "watches.yaml",
    ];
    let image = base().with_project(&folder.load()).unwrap().0;
    assert_eq!(files_in(&image.layers[0]), expected.map(|path| format!("opt/helm/{path}")));
}

#[test]
fn the_digest_follows_the_content_and_not_the_folder() {
    let digest = |values| {
        let folder = Folder::with_chart(&[("values.yaml", values)]);
        base().with_project(&folder.load()).unwrap().0.digest()
    };
    assert_eq!(digest("a: 1"), digest("a: 1"));
    assert_ne!(digest("a: 1"), digest("a: 2"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_dynamic_program_brings_its_loader_and_libraries() {
    let files = files_in(&Image::of_program(Path::new("/usr/bin/env")).unwrap().layers[0]);
    for part in ["/ld-", "lib/opwright/libc.", "ca-certificates.crt", "bin/helm-operator"] {
        assert!(files.iter().any(|file| file.contains(part)), "{part} is not among {files:?}");
    }
    let folder = Folder::empty();
    let script = folder.write("script", "#!/bin/sh").path("script");
    assert!(Image::of_program(&script).err().unwrap().to_string().contains("not a Linux program"));
}

#[test]
fn an_archive_is_read_back_unless_it_is_damaged() {
    let folder = Folder::with_chart(&[]);
    let (image, file) = (base().with_project(&folder.load()).unwrap().0, folder.path("image.tar"));
    image.write_archive(&file, &Reference::local("demo")).unwrap();
    assert_eq!(Image::read_archive(&file, "amd64").unwrap().digest(), image.digest());

    let mut bytes = fs::read(&file).unwrap();
    let gzip = bytes.windows(3).position(|start| start == [0x1f, 0x8b, 8]).unwrap();
    bytes[gzip + 20] ^= 1;
    fs::write(&file, bytes).unwrap();
    assert!(Image::read_archive(&file, "amd64").err().unwrap().to_string().contains("is damaged"));
}

/// A stand-in for the hosted services that hand out tokens. It reports each request's first line and login.
fn serve(answer: impl Fn(&str, &str) -> String + Send + 'static) -> (String, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, (report, requests)) = (listener.local_addr().unwrap().to_string(), mpsc::channel());
    let own = address.clone();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten().map(BufReader::new) {
            let head: Vec<_> =
                stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
            stream.read_exact(&mut vec![0; header("content-length: ").parse().unwrap_or(0)]).unwrap();
            let request = format!("{} {}", head[0], header("authorization: "));
            let answer = answer(&request, &own).replacen("\r\n", "\r\nconnection: close\r\n", 1);
            report.send(request).unwrap();
            write!(stream.get_mut(), "HTTP/1.1 {answer}").unwrap();
        }
    });
    (address, requests)
}

#[test]
fn a_login_is_exchanged_for_a_token_that_no_other_host_sees() {
    let (store, uploads) = serve(|_, _| "201 Created\r\n\r\n".into());
    let (address, requests) = serve(move |request, own| match request {
        _ if request.contains("/token?service=s&scope=repository%3Aa%3Apull%2Cpush")
            && request.ends_with("Basic dTpw") =>
        {
            "200 OK\r\n\r\n{\"token\": \"granted\"}".into()
        }
        _ if !request.ends_with("Bearer granted") => {
            format!("401 Unauthorized\r\nwww-authenticate: Bearer realm=\"http://{own}/token\",service=\"s\"\r\n\r\n")
        }
        _ if request.starts_with("HEAD") => "404 Not Found\r\n\r\n".into(),
        _ => format!("202 Accepted\r\nlocation: http://{store}/upload?id=1\r\n\r\n"),
    });
    let folder = Folder::empty();
    let mut registry = Registry::new(&format!("{address}/a:1").parse().unwrap(), Transport::PlainHttp);
    registry.docker_config = Some(folder.path("config.json"));
    assert!(registry.push(&base()).err().unwrap().to_string().contains("check your `docker login`"));

    folder.write("config.json", &json!({"auths": {&address: {"auth": "dTpw"}}}).to_string());
    registry.push(&base()).unwrap();
    assert_eq!(requests.try_iter().last().unwrap(), "PUT /v2/a/manifests/1 HTTP/1.1 Bearer granted");
    let upload = uploads.try_recv().unwrap();
    assert!(upload.starts_with("PUT /upload?id=1&digest=sha256") && upload.ends_with("HTTP/1.1 "), "{upload}");
}

#[cfg(target_os = "linux")]
#[test]
fn an_ansible_project_brings_the_program_and_its_roles_to_the_base() {
    let folder = Folder::with_chart(&[]);
    let of_role = "- {group: '', version: v1, kind: Secret, role: /opt/ansible/own/guard}\n";
    folder.write("watches.yaml", &[of_role, WATCH].concat()).write(".env", "secret").write("roles/a/.vault", "secret");
    folder.write("own/guard/tasks/main.yml", "").write("roles/a/tasks/main.yml", "").write("collections/c", "");

    let plain = Image { config: json!({"config": {"Cmd": ["python3"]}}), layers: Vec::new() };
    let (image, _) = plain.with_program_for_ansible(Path::new("/usr/bin/env")).unwrap();
    let image = image.with_project(&folder.load()).unwrap().0;

    assert_eq!(files_in(&image.layers[0]), ["usr/local/bin/ansible-operator", "usr/local/bin/opwright"]);
    let expected = [
        "PROJECT",
        "collections/c",
        "config/crd/bases/crds.yaml",
        "helm-charts/widget/Chart.yaml",
        "own/guard/tasks/main.yml",
        "roles/a/tasks/main.yml",
        "watches.yaml",
    ];
    assert_eq!(files_in(&image.layers[1]), expected.map(|path| format!("opt/ansible/{path}")));
    assert_eq!(image.config["config"]["Cmd"], json!([]));
    let start = &items(&image.config["config"]["Entrypoint"])[..5];
    assert_eq!(start, ["/usr/local/bin/opwright", "reap", "--", "/usr/local/bin/ansible-operator", "run"]);

    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(&image.layers[1].content[..]));
    let headers = archive.entries().unwrap().map(|entry| entry.unwrap().header().clone());
    let writable = headers.filter(|header| header.mode().unwrap() & 0o022 != 0 || header.uid().unwrap() != 0);
    let shown = writable.map(|it| (it.path().unwrap().into_owned(), it.uid().unwrap(), it.mode().unwrap()));
    assert_eq!(shown.collect::<Vec<_>>(), [("opt/ansible".into(), 1001, 0o775)]);
}
