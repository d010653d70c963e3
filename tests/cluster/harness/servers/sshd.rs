//! OpenSSH's server, run for each connection as inetd would. It lets the current user in, to Git.

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;

use nix::unistd::{User, getuid};
use opwright_sandbox::{Program, locate};

use super::{GitRepository, run};
use crate::harness::control_plane;

/// As root, sshd wants an account and a folder of its own. It gets them where only it can see them.
const AS_ROOT: &str = r#"mount --bind passwd /etc/passwd &&
    { [ -d /var/empty ] || { mount -t tmpfs none /var && mkdir /var/empty; }; } && exec "$@""#;

pub struct Sshd {
    pub port: u16,
    folder: PathBuf,
}

impl Sshd {
    /// It has host keys of the kinds `ed25519`, `ecdsa` and `rsa`. `settings` are more lines for its configuration.
    pub fn start(settings: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let folder = tempfile::tempdir_in(control_plane().process_group().folder()).unwrap().keep();
        let sshd = Self { port: listener.local_addr().unwrap().port(), folder: folder.clone() };
        let program = locate(Program::Sshd).unwrap();
        let (here, helpers) = (folder.display(), program.parent().unwrap().with_file_name("libexec"));
        let mut config = format!(
            "{settings}\nStrictModes no\nAuthenticationMethods publickey\nAuthorizedKeysFile {here}/authorized\n\
             SshdSessionPath {0}/sshd-session\nSshdAuthPath {0}/sshd-auth\nSetEnv \"PATH={1}\" HOME={here}\n",
            helpers.display(),
            std::env::var("PATH").unwrap(),
        );
        for kind in ["ed25519", "ecdsa", "rsa"] {
            sshd.keygen(&["-q", "-t", kind, "-N", "", "-f", kind]);
            config += &format!("HostKey {here}/{kind}\n");
        }
        fs::write(folder.join("config"), config).unwrap();
        let accounts = fs::read_to_string("/etc/passwd").unwrap() + "sshd:x:74:74::/var/empty:/bin/false\n";
        fs::write(folder.join("passwd"), accounts).unwrap();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let mut command = command(&program, &folder);
                command.stdin(OwnedFd::from(stream.try_clone().unwrap())).stdout(OwnedFd::from(stream));
                thread::spawn(move || command.status());
            }
        });
        sshd
    }

    fn keygen(&self, arguments: &[&str]) -> String {
        run(Command::new(locate(Program::Sshd).unwrap().with_file_name("ssh-keygen"))
            .args(arguments)
            .current_dir(&self.folder))
    }

    pub fn url(&self, repository: &GitRepository) -> String {
        let user = User::from_uid(getuid()).unwrap().unwrap().name;
        format!("ssh://{user}@127.0.0.1:{}{}", self.port, repository.folder.display())
    }

    /// A line for `known_hosts`, with the host's name hashed.
    pub fn known_host(&self, kind: &str) -> String {
        let key = fs::read_to_string(self.folder.join(format!("{kind}.pub"))).unwrap();
        fs::write(self.folder.join("known"), format!("[127.0.0.1]:{} {key}", self.port)).unwrap();
        self.keygen(&["-H", "-f", "known"]);
        fs::read_to_string(self.folder.join("known")).unwrap()
    }

    /// From now on it shows a certificate, made with these arguments of `ssh-keygen` by a new authority. Returns that
    /// authority's line for `known_hosts`.
    pub fn certify(&self, arguments: &[&str]) -> String {
        fs::remove_file(self.folder.join("authority")).ok();
        self.keygen(&["-q", "-t", "ecdsa", "-N", "", "-f", "authority"]);
        self.keygen(&[&["-q", "-s", "authority", "-h", "-I", "test"], arguments, &["ed25519.pub"]].concat());
        let (config, line) =
            (self.folder.join("config"), format!("HostCertificate {}/ed25519-cert.pub\n", self.folder.display()));
        fs::write(&config, fs::read_to_string(&config).unwrap().replace(&line, "") + &line).unwrap();
        let key = fs::read_to_string(self.folder.join("authority.pub")).unwrap();
        format!("@cert-authority [127.0.0.*]:{} {key}", self.port)
    }

    /// A new private key, made with these arguments of `ssh-keygen`. From now on it is the only one that is let in.
    pub fn admit(&self, arguments: &[&str]) -> String {
        fs::remove_file(self.folder.join("user")).ok();
        self.keygen(&[&["-q", "-N", "", "-f", "user"], arguments].concat());
        fs::rename(self.folder.join("user.pub"), self.folder.join("authorized")).unwrap();
        fs::read_to_string(self.folder.join("user")).unwrap()
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("--- sshd's log\n{}", fs::read_to_string(self.folder.join("log")).unwrap_or_default());
        }
    }
}

fn command(program: &Path, folder: &Path) -> Command {
    let mut command = Command::new(if getuid().is_root() { "unshare" } else { "env" });
    if getuid().is_root() {
        command.args(["--mount", "sh", "-c", AS_ROOT, "sh"]);
    }
    command
        .arg(program)
        .args(["-i", "-f"])
        .arg(folder.join("config"))
        .arg("-E")
        .arg(folder.join("log"))
        .current_dir(folder);
    command.stderr(File::options().create(true).append(true).open(folder.join("log")).unwrap());
    command
}
