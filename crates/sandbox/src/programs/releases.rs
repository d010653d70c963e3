//! Installing from the releases of Kubernetes, etcd and Helm, checked against their published SHA-256 checksums.

use std::env::consts;
use std::fs::{self, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use flate2::read::GzDecoder;
use reqwest::blocking::{Client, Response};
use sha2::{Digest, Sha256};

use super::{Program, progress};
use crate::error::{Error, root_cause};

const KUBERNETES: &str = "v1.34.3";
const ETCD: &str = "v3.6.5";
const HELM: &str = "v3.19.0";
const HELM4: &str = "v4.2.0";

/// How long a server may stay silent. It is not a limit on the whole download.
const STALL_TIMEOUT: Duration = Duration::from_secs(60);
/// Several times the largest program. A longer answer is cut here, and then fails its checksum.
const MAX_BYTES: u64 = 512 << 20;

/// Where a program is published.
pub(super) struct Release {
    /// Host and path, without a scheme.
    pub folder: String,
    pub file: String,
    pub checksum_file: String,
    /// The program's path in `file`, if that is a `.tar.gz`.
    pub member: Option<String>,
}

impl Release {
    pub(super) fn of(program: Program, os: &str, arch: &str) -> Result<Self, Error> {
        let unsupported = || Error::NoRelease { program, platform: format!("{os} on {arch}") };
        let arch = match arch {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            _ => return Err(unsupported()),
        };
        let os = match (os, program) {
            ("linux", _) => "linux",
            // Kubernetes publishes its servers for Linux only.
            ("macos", Program::Kubectl | Program::Helm | Program::Helm4) => "darwin",
            _ => return Err(unsupported()),
        };
        let helm = |version| Self {
            folder: "get.helm.sh".to_owned(),
            file: format!("helm-{version}-{os}-{arch}.tar.gz"),
            checksum_file: format!("helm-{version}-{os}-{arch}.tar.gz.sha256sum"),
            member: Some(format!("{os}-{arch}/helm")),
        };
        Ok(match program {
            Program::Etcd => Self {
                folder: format!("github.com/etcd-io/etcd/releases/download/{ETCD}"),
                file: format!("etcd-{ETCD}-{os}-{arch}.tar.gz"),
                checksum_file: "SHA256SUMS".to_owned(),
                member: Some(format!("etcd-{ETCD}-{os}-{arch}/etcd")),
            },
            Program::Crane | Program::Cosign | Program::Kustomize | Program::Sshd => return Err(unsupported()),
            Program::Sops | Program::AgeKeygen | Program::Gpg => return Err(unsupported()),
            Program::Helm => helm(HELM),
            Program::Helm4 => helm(HELM4),
            Program::ApiServer | Program::ControllerManager | Program::Scheduler | Program::Kubectl => Self {
                folder: format!("dl.k8s.io/release/{KUBERNETES}/bin/{os}/{arch}"),
                file: program.to_string(),
                checksum_file: format!("{program}.sha256"),
                member: None,
            },
        })
    }
}

/// Puts `program` into the folder `bin`. A mirror serves each file under its original host and path.
pub fn install(program: Program, mirror: Option<&str>, bin: &Path) -> Result<(), Error> {
    let release = Release::of(program, consts::OS, consts::ARCH)?;
    let folder = match mirror {
        Some(mirror) => format!("{}/{}", mirror.trim_end_matches('/'), release.folder),
        None => format!("https://{}", release.folder),
    };
    let (url, checksum_url) = (format!("{folder}/{}", release.file), format!("{folder}/{}", release.checksum_file));

    let checksums = read_all(&checksum_url, get(&checksum_url)?)?;
    let published = checksum_of(&release.file, &String::from_utf8_lossy(&checksums)).ok_or_else(|| {
        Error::Download { url: checksum_url, cause: format!("it holds no checksum for {}", release.file) }
    })?;
    let response = get(&url)?;
    let bar = progress::begin(&format!("Downloading {url} (needed once)"), response.content_length());
    let content = read_all(&url, bar.wrap_read(response))?;
    let actual: String = Sha256::digest(&content).iter().map(|byte| format!("{byte:02x}")).collect();
    if actual != published {
        return Err(Error::Checksum { url, published, actual });
    }

    let target = bin.join(program.file_name());
    match unpack(&content, release.member.as_deref(), &target) {
        Ok(true) => Ok(()),
        Ok(false) => Err(Error::NotInPackage { program, origin: url }),
        Err(cause) => Err(Error::Io { action: format!("unpack {url} to {}", target.display()), cause }),
    }
}

fn get(url: &str) -> Result<Response, Error> {
    let client = Client::builder().user_agent("opwright").timeout(STALL_TIMEOUT).build();
    let response = client.and_then(|client| client.get(url).send());
    let response = response.map_err(|error| Error::Download { url: url.to_owned(), cause: root_cause(&error) })?;
    if !response.status().is_success() {
        return Err(Error::Download { url: url.to_owned(), cause: format!("the server said {}", response.status()) });
    }
    Ok(response)
}

fn read_all(url: &str, body: impl Read) -> Result<Vec<u8>, Error> {
    let mut content = Vec::new();
    let read = body.take(MAX_BYTES).read_to_end(&mut content);
    read.map(|_| content).map_err(|error| Error::Download { url: url.to_owned(), cause: root_cause(&error) })
}

/// Reads `sha256sum`'s format, or a checksum on its own.
fn checksum_of(file: &str, checksums: &str) -> Option<String> {
    checksums.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let checksum = words.next().filter(|word| word.len() == 64 && word.bytes().all(|c| c.is_ascii_hexdigit()))?;
        words.next().is_none_or(|name| name.trim_start_matches('*') == file).then(|| checksum.to_ascii_lowercase())
    })
}

/// Writes `content`, or one member of it, as an executable. False if the archive lacks the member.
fn unpack(mut content: &[u8], member: Option<&str>, target: &Path) -> io::Result<bool> {
    let write = |source: &mut dyn Read| {
        target.parent().map_or(Ok(()), fs::create_dir_all)?;
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o755).open(target)?;
        io::copy(source, &mut file).and_then(|_| file.sync_all()).map(|()| true)
    };
    let Some(member) = member else { return write(&mut content) };
    for entry in tar::Archive::new(GzDecoder::new(content)).entries()? {
        let mut entry = entry?;
        if entry.path()? == Path::new(member) {
            return write(&mut entry);
        }
    }
    Ok(false)
}
