//! Installing from conda-forge with micromamba, mamba or conda, which verify what they download.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use super::{Program, is_executable, progress};
use crate::ProcessGroup;
use crate::error::{Error, tail};

fn package(program: Program) -> &'static str {
    match program {
        Program::Etcd => "etcd>=3.4.16,<4",
        Program::ApiServer | Program::ControllerManager | Program::Scheduler => "kubernetes-server=1.34",
        Program::Kubectl => "kubernetes-client=1.34",
        Program::Helm => "kubernetes-helm=3.19",
        Program::Helm4 => "kubernetes-helm=4",
        Program::Crane => "crane=0.21",
        Program::Cosign => "cosign=3.0",
        Program::Kustomize => "kustomize=5.8.1",
        Program::Sshd => "openssh=10",
        Program::Sops => "go-sops=3.13",
        Program::AgeKeygen => "age=1.3",
        Program::Gpg => "gnupg=2",
    }
}

/// Creates an environment at `prefix`. Its programs still run after it is moved.
pub fn install(manager: &Path, program: Program, prefix: &Path) -> Result<(), Error> {
    let package = package(program);
    let _bar = progress::begin(&format!("Installing {package} from conda-forge (needed once)"), None);
    let group = ProcessGroup::new()?;
    let log = group.folder().join("output");
    let (out, err) =
        File::create(&log).and_then(|file| Ok((file.try_clone()?, file))).map_err(Error::io("create a log file"))?;
    let mut command = Command::new(manager);
    command.args(["create", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"]);
    command.arg(prefix).arg(package).stdout(out).stderr(err);
    let status = group.spawn(&mut command)?.wait().map_err(Error::io(format!("wait for {}", manager.display())))?;
    if !status.success() {
        let output = tail(&fs::read(log).unwrap_or_default());
        return Err(Error::Conda { manager: manager.to_owned(), package, output });
    }
    if !is_executable(&prefix.join("bin").join(program.file_name())) {
        return Err(Error::NotInPackage { program, origin: format!("conda-forge's {package}") });
    }
    Ok(())
}
