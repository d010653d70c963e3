//! A stand-in for an HTTP and SOCKS5 proxy. It wants a login, and leads to one port on loopback whatever it is asked for.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use base64::prelude::{BASE64_STANDARD, Engine};

const SOCKS_VERSION: u8 = 5;

pub struct ForwardProxy {
    pub address: SocketAddr,
    connections: Arc<AtomicUsize>,
}

impl ForwardProxy {
    /// `login` is a user, a colon and a password.
    pub fn start(port: u16, login: &'static str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { address: listener.local_addr().unwrap(), connections: Arc::default() };
        let connections = proxy.connections.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let connections = connections.clone();
                thread::spawn(move || forward(client, port, login, &connections));
            }
        });
        proxy
    }

    /// How many it has passed on.
    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }
}

fn forward(mut client: TcpStream, port: u16, login: &str, connections: &AtomicUsize) -> io::Result<()> {
    let mut from_client = BufReader::new(client.try_clone()?);
    let is_socks = from_client.fill_buf()?.first() == Some(&SOCKS_VERSION);
    let admit = if is_socks { admit_socks } else { admit_http };
    let Some(first) = admit(&mut from_client, &mut client, login)? else { return Ok(()) };
    connections.fetch_add(1, Ordering::SeqCst);
    let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    server.write_all(first.as_bytes())?;
    let mut from_server = server.try_clone()?;
    thread::spawn(move || io::copy(&mut from_server, &mut client).and(client.shutdown(Shutdown::Write)));
    io::copy(&mut from_client, &mut server).and(server.shutdown(Shutdown::Write))
}

/// Both return what to send to the server first, or none if the login is wrong.
fn admit_http(from: &mut BufReader<TcpStream>, to: &mut TcpStream, login: &str) -> io::Result<Option<String>> {
    let mut head: Vec<_> = from.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let right = format!("proxy-authorization: Basic {}", BASE64_STANDARD.encode(login));
    let Some(place) = head.iter().position(|line| line.eq_ignore_ascii_case(&right)) else {
        return to.write_all(b"HTTP/1.1 407 \r\ncontent-length: 0\r\nconnection: close\r\n\r\n").map(|()| None);
    };
    head.remove(place);
    if head[0].starts_with("CONNECT ") {
        return to.write_all(b"HTTP/1.1 200 OK\r\n\r\n").map(|()| Some(String::new()));
    }
    let (method, url) = head[0].split_once(" http://").unwrap();
    head[0] = format!("{method} {}", &url[url.find('/').unwrap()..]);
    Ok(Some(head.join("\r\n") + "\r\n\r\n"))
}

fn admit_socks(from: &mut BufReader<TcpStream>, to: &mut TcpStream, login: &str) -> io::Result<Option<String>> {
    // The version and the methods, to which we answer "a password".
    take(from, 1).and_then(|_| take_counted(from))?;
    to.write_all(&[SOCKS_VERSION, 2])?;
    take(from, 1)?;
    let is_right = [take_counted(from)?, take_counted(from)?].join(&b':') == login.as_bytes();
    to.write_all(&[1, u8::from(!is_right)])?;
    if !is_right {
        return Ok(None);
    }
    // The request ends in an IPv4 address or a name, and a port.
    if take(from, 4)?[3] == 1 { take(from, 4) } else { take_counted(from) }.and_then(|_| take(from, 2))?;
    to.write_all(&[SOCKS_VERSION, 0, 0, 1, 0, 0, 0, 0, 0, 0]).map(|()| Some(String::new()))
}

fn take(from: &mut impl Read, count: u8) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; count.into()];
    from.read_exact(&mut bytes).map(|()| bytes)
}

fn take_counted(from: &mut impl Read) -> io::Result<Vec<u8>> {
    take(from, 1).and_then(|count| take(from, count[0]))
}
