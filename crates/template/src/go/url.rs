//! Go's `net/url`: lenient parsing into parts, and joining them again.

use super::binary_text::hex_pair;

/// A place in a URL, which decides what must be escaped there.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Place {
    Path,
    Host,
    User,
    Query,
    Fragment,
}

impl Place {
    fn allows(self, byte: u8) -> bool {
        let punctuation: &[u8] = match self {
            Place::Path => b"$&+,/:;=@",
            Place::Host => b"!$&'()*+,;=:[]<>\"",
            Place::User => b"$&+,;=",
            Place::Query => b"",
            Place::Fragment => b"$&+,/:;=?@!()*",
        };
        byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) || punctuation.contains(&byte)
    }
}

pub(crate) fn escape(text: &[u8], place: Place) -> Vec<u8> {
    let mut out = Vec::with_capacity(text.len());
    for &byte in text {
        match byte {
            _ if place.allows(byte) => out.push(byte),
            b' ' if place == Place::Query => out.push(b'+'),
            _ => out.extend([b'%'].into_iter().chain(hex_pair(byte).map(|digit| digit.to_ascii_uppercase()))),
        }
    }
    out
}

type Parsed<T> = Result<T, &'static str>;

fn unescape(mut text: &[u8], place: Place) -> Parsed<Vec<u8>> {
    let mut out = Vec::with_capacity(text.len());
    while let Some(&byte) = text.split_off_first() {
        if byte != b'%' {
            if place == Place::Host && byte.is_ascii() && !place.allows(byte) {
                return Err("invalid character in host name");
            }
            out.push(byte);
            continue;
        }
        let digits = text.split_off(..2).ok_or("invalid URL escape")?;
        let byte = digits.iter().try_fold(0, |sum, digit| Some(sum << 4 | char::from(*digit).to_digit(16)? as u8));
        out.push(
            byte.filter(|byte| place != Place::Host || !byte.is_ascii() || *byte == b'%')
                .ok_or("invalid URL escape")?,
        );
    }
    Ok(out)
}

#[derive(Default)]
pub(crate) struct Url {
    pub(crate) scheme: Vec<u8>,
    pub(crate) opaque: Vec<u8>,
    /// Escaped, unlike the host, path and fragment.
    pub(crate) userinfo: Vec<u8>,
    pub(crate) host: Vec<u8>,
    pub(crate) path: Vec<u8>,
    pub(crate) query: Vec<u8>,
    pub(crate) fragment: Vec<u8>,
}

fn cut(text: &[u8], separator: u8) -> (&[u8], Option<&[u8]>) {
    memchr::memchr(separator, text).map_or((text, None), |at| (&text[..at], Some(&text[at + 1..])))
}

/// Checks `user:password`, and escapes it the standard way.
pub(crate) fn normalize_userinfo(userinfo: &[u8]) -> Parsed<Vec<u8>> {
    if !userinfo.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-._:~!$&'()*+,;=%@".contains(byte)) {
        return Err("invalid userinfo");
    }
    let normalize = |part: &[u8]| unescape(part, Place::User).map(|part| escape(&part, Place::User));
    match cut(userinfo, b':') {
        (user, Some(password)) => Ok([normalize(user)?, normalize(password)?].join(&b':')),
        (user, None) => normalize(user),
    }
}

/// Whether the text is empty, or a colon and any digits.
fn is_optional_port(text: &[u8]) -> bool {
    text.split_first().is_none_or(|(colon, digits)| *colon == b':' && digits.iter().all(u8::is_ascii_digit))
}

impl Url {
    pub(crate) fn parse(text: &[u8]) -> Parsed<Url> {
        let (text, fragment) = cut(text, b'#');
        if text.iter().any(u8::is_ascii_control) {
            return Err("invalid control character in URL");
        }
        let in_scheme = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
        let (scheme, rest) = match cut(text, b':') {
            ([], Some(_)) => return Err("missing protocol scheme"),
            (scheme, Some(rest)) if scheme[0].is_ascii_alphabetic() && scheme.iter().all(in_scheme) => (scheme, rest),
            _ => (&[][..], text),
        };
        let (mut rest, query) = cut(rest, b'?');
        let mut url = Url {
            scheme: scheme.to_ascii_lowercase(),
            query: query.unwrap_or_default().to_vec(),
            fragment: unescape(fragment.unwrap_or_default(), Place::Fragment)?,
            ..Url::default()
        };
        if !rest.starts_with(b"/") && !scheme.is_empty() {
            return Ok(Url { opaque: rest.to_vec(), ..url });
        }
        if cut(rest, b'/').0.contains(&b':') {
            return Err("first path segment in URL cannot contain colon");
        }
        if let Some(after) = rest.strip_prefix(b"//").filter(|after| !scheme.is_empty() || !after.starts_with(b"/")) {
            let authority = cut(after, b'/').0;
            rest = &after[authority.len()..];
            url.set_authority(authority)?;
        }
        Ok(Url { path: unescape(rest, Place::Path)?, ..url })
    }

    fn set_authority(&mut self, authority: &[u8]) -> Parsed<()> {
        let at = memchr::memrchr(b'@', authority);
        let host = &authority[at.map_or(0, |at| at + 1)..];
        let port_start = match host {
            [b'[', ..] => memchr::memrchr(b']', host).ok_or("missing ']' in host")? + 1,
            _ => memchr::memrchr(b':', host).unwrap_or(host.len()),
        };
        if !is_optional_port(&host[port_start..]) {
            return Err("invalid port after host");
        }
        self.host = unescape(host, Place::Host)?;
        self.userinfo = normalize_userinfo(&authority[..at.unwrap_or(0)])?;
        Ok(())
    }

    /// The host without port and brackets.
    pub(crate) fn hostname(&self) -> &[u8] {
        let port_start = memchr::memrchr(b':', &self.host).filter(|at| is_optional_port(&self.host[*at..]));
        match &self.host[..port_start.unwrap_or(self.host.len())] {
            [b'[', inside @ .., b']'] => inside,
            name => name,
        }
    }

    pub(crate) fn to_text(&self) -> Vec<u8> {
        let mut out = self.scheme.clone();
        if !out.is_empty() {
            out.push(b':');
        }
        if self.opaque.is_empty() {
            self.write_authority_and_path(&mut out);
        }
        out.extend_from_slice(&self.opaque);
        for (mark, part) in [(b'?', &self.query), (b'#', &escape(&self.fragment, Place::Fragment))] {
            if !part.is_empty() {
                out.push(mark);
                out.extend_from_slice(part);
            }
        }
        out
    }

    fn write_authority_and_path(&self, out: &mut Vec<u8>) {
        if !self.host.is_empty() || !self.userinfo.is_empty() || (!self.scheme.is_empty() && !self.path.is_empty()) {
            out.extend_from_slice(b"//");
        }
        if !self.userinfo.is_empty() {
            out.extend_from_slice(&self.userinfo);
            out.push(b'@');
        }
        out.extend(escape(&self.host, Place::Host));
        let path = if self.path == b"*" { self.path.clone() } else { escape(&self.path, Place::Path) };
        if !self.host.is_empty() && path.first().is_some_and(|first| *first != b'/') {
            out.push(b'/');
        } else if out.is_empty() && cut(&path, b'/').0.contains(&b':') {
            out.extend_from_slice(b"./");
        }
        out.extend(path);
    }
}
