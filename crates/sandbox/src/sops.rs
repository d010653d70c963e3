//! Throw-away keys, and files that real SOPS encrypts with them, for the tests.

use std::path::Path;
use std::process::{Command, Stdio};
use std::{fs, io};

use crate::error::{Error, tail};
use crate::{ProcessGroup, Program, locate};

/// A key pair in a temporary folder. No program that is run for it sees the user's keys or cloud logins.
pub struct SopsKey {
    /// The name that Flux wants for the private key in a Secret.
    pub entry: &'static str,
    pub private: String,
    /// The age recipient, or the PGP fingerprint.
    pub public: String,
    flag: &'static str,
    group: ProcessGroup,
}

impl SopsKey {
    pub fn age() -> Result<Self, Error> {
        Self::age_with(&[])
    }

    pub fn post_quantum_age() -> Result<Self, Error> {
        Self::age_with(&["-pq"])
    }

    fn age_with(flags: &[&str]) -> Result<Self, Error> {
        let group = ProcessGroup::new()?;
        let private = text(run(command(Program::AgeKeygen, group.folder())?.args(flags))?);
        let public = private.lines().find_map(|line| line.strip_prefix("# public key: ")).unwrap_or_default().into();
        Ok(Self { entry: "identity.agekey", private, public, flag: "--age", group })
    }

    /// `algorithm` is as `gpg --quick-generate-key` takes it: `default` gives RSA or Curve25519, by GnuPG's version.
    pub fn pgp(algorithm: &str, passphrase: &str) -> Result<Self, Error> {
        let group = ProcessGroup::new()?;
        let home = group.folder();
        let beside_gpg = |name| locate(Program::Gpg).map(|gpg| gpg.with_file_name(name));
        // An installation that was moved looks for its agent in the old place.
        let agent = beside_gpg("gpg-agent")?;
        let gpg = |arguments: &[&str]| {
            let mut gpg = command(Program::Gpg, home)?;
            gpg.args(["--batch", "--pinentry-mode=loopback", "--passphrase", passphrase, "--agent-program"])
                .arg(&agent);
            run(gpg.args(arguments)).map(text)
        };
        let usage = if algorithm.ends_with("default") { "default" } else { "encrypt" };
        let generated = gpg(&["--quick-generate-key", "test@example.com", algorithm, usage, "never"]);
        let private = generated.and_then(|_| gpg(&["--armor", "--export-secret-keys"]));
        let listing = gpg(&["--with-colons", "--list-keys"]);
        // Encrypting needs no agent.
        let mut stop = Command::new(beside_gpg("gpg-connect-agent")?);
        run(stop.arg("--homedir").arg(home).args(["--no-autostart", "KILLAGENT", "/bye"]))?;

        let (private, listing) = (private?, listing?);
        let public = listing.lines().find_map(|line| line.strip_prefix("fpr:")).unwrap_or_default().replace(':', "");
        Ok(Self { entry: "identity.asc", private, public, flag: "--pgp", group })
    }

    /// Encrypts a manifest's `data` and `stringData`, as Flux's guide does.
    pub fn encrypt_secret(&self, manifest: &str) -> Result<String, Error> {
        self.encrypt("secret.yaml", manifest, &["--encrypted-regex", "^(data|stringData)$"])
    }

    /// The file's name gives its format.
    pub fn encrypt(&self, name: &str, content: impl AsRef<[u8]>, flags: &[&str]) -> Result<String, Error> {
        self.sops(name, content, &[&["encrypt", self.flag, &self.public], flags].concat()).map(text)
    }

    /// Encrypts by the rules of a `.sops.yaml`, which name the keys.
    pub fn encrypt_by(&self, config: &str, name: &str, content: impl AsRef<[u8]>) -> Result<String, Error> {
        fs::write(self.group.folder().join("config.yaml"), config).map_err(Error::io("write rules for SOPS"))?;
        self.sops(name, content, &["--config", "config.yaml", "encrypt"]).map(text)
    }

    /// What SOPS itself makes of an encrypted file. This must be an age key.
    pub fn decrypt(&self, name: &str, content: &str, flags: &[&str]) -> Result<Vec<u8>, Error> {
        self.sops(name, content, &[&["decrypt"], flags].concat())
    }

    fn sops(&self, name: &str, content: impl AsRef<[u8]>, arguments: &[&str]) -> Result<Vec<u8>, Error> {
        let home = self.group.folder();
        fs::write(home.join(name), content).map_err(Error::io("write a file for SOPS"))?;
        let mut sops = command(Program::Sops, home)?;
        match self.flag {
            "--pgp" => sops.env("SOPS_GPG_EXEC", locate(Program::Gpg)?),
            _ => sops.env("SOPS_AGE_KEY", &self.private),
        };
        run(sops.args(arguments).arg(name))
    }
}

fn command(program: Program, home: &Path) -> Result<Command, Error> {
    let mut command = Command::new(locate(program)?);
    command.current_dir(home).env_clear().env("HOME", home).env("GNUPGHOME", home);
    Ok(command)
}

fn run(command: &mut Command) -> Result<Vec<u8>, Error> {
    let output = command.stdin(Stdio::null()).output().and_then(|output| match output.status.success() {
        true => Ok(output.stdout),
        false => Err(io::Error::other(tail(&output.stderr))),
    });
    output.map_err(Error::io(format!("run {}", command.get_program().display())))
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).into_owned()
}
