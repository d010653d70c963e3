//! A Python environment with Ansible, for the tests.

use std::env;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use super::{Locator, progress};
use crate::error::{Error, tail};

const NAME: &str = "ansible-12";
const PACKAGES: [&str; 2] = ["ansible==12.*", "kubernetes==37.*"];

/// The environment's folder: `OPWRIGHT_ANSIBLE_ENV`, or one in the cache, which Python 3.11 or later installs first.
pub fn ansible_environment() -> Result<PathBuf, Error> {
    let locator = Locator { variable: &|name| env::var_os(name) };
    if let Some(folder) = locator.setting("OPWRIGHT_ANSIBLE_ENV") {
        return Ok(folder.into());
    }
    let cannot_install = || Error::io("install Ansible into the cache");
    let cache =
        locator.cache().ok_or_else(|| cannot_install()(std::io::Error::other("set OPWRIGHT_CACHE_DIR or HOME")))?;
    let cache = cache.join("programs");
    let lock = fs::create_dir_all(&cache).and_then(|()| File::create(cache.join(format!("{NAME}.lock"))));
    let _held = lock.and_then(|file| file.lock().map(|()| file)).map_err(cannot_install())?;
    let folder = std::path::absolute(cache.join(NAME)).map_err(cannot_install())?;
    // An environment cannot be moved into place once it is whole, so a file says that it is.
    let seal = folder.join("installed");
    if seal.exists() && folder.join("bin/python").exists() {
        return Ok(folder);
    }
    let _bar = progress::begin("Installing Ansible with pip (needed once)", None);
    let (mut create, mut install) = (Command::new("python3"), Command::new(folder.join("bin/python")));
    create.args(["-m", "venv", "--clear"]).arg(&folder);
    install.args(["-m", "pip", "install", "--quiet", "--no-compile"]).args(PACKAGES);
    for mut command in [create, install] {
        let output = command.stdin(Stdio::null()).output().map_err(cannot_install())?;
        if !output.status.success() {
            return Err(cannot_install()(std::io::Error::other(tail(&[output.stdout, output.stderr].concat()))));
        }
    }
    fs::write(seal, "").map_err(cannot_install())?;
    Ok(folder)
}
