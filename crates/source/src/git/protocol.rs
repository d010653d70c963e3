//! The two questions that we ask `git-upload-pack`, in versions 2 and 0 of its protocol.

use std::io::Read;
use std::path::Path;

use reqwest::Url;

use super::damaged;
use super::pack::Objects;
use super::packets::{DELIMITER, FLUSH, Packets, line};
use super::smart_http::SmartHttp;
use super::ssh::Ssh;
use crate::digest::is_hex;
use crate::{Access, Error, Fault};

const MOST_REFS: usize = 100_000;
const LONGEST_LINE: usize = 2_000;

pub(super) trait Transport {
    /// What the server says first.
    fn greeting(&mut self) -> Result<Box<dyn Read + '_>, Error>;

    fn ask(&mut self, request: String) -> Result<Box<dyn Read + '_>, Error>;
}

#[derive(Clone)]
pub(super) struct Ref {
    pub name: String,
    pub id: String,
    /// What an annotated tag points at.
    pub peeled: Option<String>,
}

pub(super) struct Connection {
    transport: Box<dyn Transport>,
    access: Access,
    is_version_2: bool,
    capabilities: Vec<String>,
    /// All of them in version 0; the last that were asked for in version 2.
    refs: Vec<Ref>,
}

impl Connection {
    pub fn open(url: &Url, access: &Access) -> Result<Self, Error> {
        let (mut transport, access): (Box<dyn Transport>, _) = match url.scheme() {
            "ssh" => (Box::new(Ssh::connect(url, access)?), access.clone()),
            _ => {
                let http = SmartHttp::new(url, access);
                let access = http.access().clone();
                (Box::new(http), access)
            }
        };
        let (mut is_version_2, mut capabilities, mut refs) = (false, Vec::new(), Vec::new());
        let mut packets = Packets::new(transport.greeting()?, &access);
        while let Some(text) = packets.next_line()? {
            if text.starts_with("# service=") {
                packets.next_line()?;
            } else if let Some(version) = text.strip_prefix("version ") {
                is_version_2 = version == "2";
            } else if is_version_2 {
                capabilities.extend(text.split(['=', ' ']).filter(is_of_note).map(str::to_owned));
            } else if !text.starts_with("shallow ") {
                let (described, offered) = text.split_once('\0').unwrap_or((&text, ""));
                capabilities.extend(offered.split(['=', ' ']).filter(is_of_note).map(str::to_owned));
                add_ref(&mut refs, described)?;
            }
            capabilities.truncate(100);
        }
        drop(packets);
        Ok(Self { transport, access, is_version_2, capabilities, refs })
    }

    fn can(&self, capability: &str) -> bool {
        self.capabilities.iter().any(|known| known == capability)
    }

    /// Whether a name is known to point at the object.
    pub fn offers(&self, id: &str) -> bool {
        self.refs.iter().any(|known| known.id == id)
    }

    pub fn refs(&mut self, prefix: &str) -> Result<Vec<Ref>, Error> {
        if prefix.len() > LONGEST_LINE || prefix.contains(char::is_control) {
            return Err(Fault::Reference.because("the reference is not a valid name"));
        }
        if self.can("sha256") {
            return Err(sha256());
        }
        if self.is_version_2 {
            let prefix = line(&format!("ref-prefix {prefix}"));
            let request = [&line("command=ls-refs"), DELIMITER, &line("peel"), &prefix, FLUSH].concat();
            let mut packets = Packets::new(self.transport.ask(request)?, &self.access);
            self.refs.clear();
            while let Some(text) = packets.next_line()? {
                add_ref(&mut self.refs, &text)?;
            }
        }
        Ok(self.refs.iter().filter(|known| known.name.starts_with(prefix)).cloned().collect())
    }

    pub fn fetch(&mut self, wanted: &[String], without_history: bool, scratch: &Path) -> Result<Objects, Error> {
        let depth = if without_history && self.can("shallow") { line("deepen 1") } else { String::new() };
        let wants = |first_ending: &str| -> String {
            let endings = [first_ending].into_iter().chain(std::iter::repeat(""));
            wanted.iter().zip(endings).map(|(id, ending)| line(&format!("want {id}{ending}"))).collect()
        };
        let request = if self.is_version_2 {
            let options = ["ofs-delta", "no-progress"].map(line).concat();
            [&line("command=fetch"), DELIMITER, &options, &wants(""), &depth, &line("done"), FLUSH].concat()
        } else if self.can("side-band-64k") {
            let chosen: String =
                OPTIONS.iter().filter(|option| self.can(option)).map(|option| format!(" {option}")).collect();
            [&wants(&chosen), &depth, FLUSH, &line("done")].concat()
        } else {
            return Err(Fault::Transfer.because("the server is too old: it lacks side-band-64k"));
        };
        Objects::read(&mut Packets::new(self.transport.ask(request)?, &self.access), scratch)
    }
}

/// What we ask for in version 0. Azure DevOps insists on the first.
const OPTIONS: [&str; 5] = ["multi_ack_detailed", "side-band-64k", "ofs-delta", "shallow", "no-progress"];

fn is_of_note(word: &&str) -> bool {
    OPTIONS.contains(word) || *word == "sha256"
}

fn sha256() -> Error {
    Fault::Content.because("repositories with SHA-256 object names are not supported")
}

fn add_ref(refs: &mut Vec<Ref>, text: &str) -> Result<(), Error> {
    let mut words = text.split(' ');
    let (id, name) = words.next().zip(words.next()).ok_or_else(|| damaged("list of references"))?;
    let peeled = words.find_map(|word| word.strip_prefix("peeled:"));
    if is_hex(id, 64) {
        return Err(sha256());
    }
    if !is_hex(id, 40) || peeled.is_some_and(|id| !is_hex(id, 40)) || text.len() > LONGEST_LINE {
        return Err(damaged("list of references"));
    }
    if refs.len() == MOST_REFS {
        return Err(Fault::Content.because(format_args!("over the limit of {MOST_REFS} references")));
    }
    match (name.strip_suffix("^{}"), refs.last_mut()) {
        (Some(tag), Some(last)) if last.name == tag => last.peeled = Some(id.to_owned()),
        (Some(_), _) => {}
        (None, _) => refs.push(Ref { name: name.to_owned(), id: id.to_owned(), peeled: peeled.map(str::to_owned) }),
    }
    Ok(())
}
