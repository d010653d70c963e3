//! Relays bytes to the API server, as a load balancer or a proxy does. It leads nowhere else, whatever it is asked for.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::harness::control_plane;

/// What a client says before its own bytes.
#[derive(Clone, Copy)]
pub enum Greeting {
    None,
    Connect,
    Socks5,
}

#[derive(Default)]
struct State {
    /// The host that each connection asked for.
    hosts: Mutex<Vec<String>>,
    /// Connections with a lower number deliver nothing.
    first_alive: AtomicUsize,
}

pub struct Tunnel {
    pub address: SocketAddr,
    state: Arc<State>,
}

impl Tunnel {
    pub fn start(greeting: Greeting) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let tunnel = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let (state, server) = (tunnel.state.clone(), control_plane().url().trim_start_matches("https://"));
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let state = state.clone();
                thread::spawn(move || state.relay(greeting, &client, &TcpStream::connect(server)?));
            }
        });
        tunnel
    }

    pub fn hosts(&self) -> Vec<String> {
        self.state.hosts.lock().unwrap().clone()
    }

    /// The open connections stay open, and the kernel answers their keepalives. New ones work.
    pub fn fall_silent(&self) {
        self.state.first_alive.store(self.hosts().len(), Ordering::SeqCst);
    }
}

impl State {
    fn relay(&self, greeting: Greeting, client: &TcpStream, server: &TcpStream) -> io::Result<()> {
        let host = greet(greeting, client)?;
        let number = {
            let mut hosts = self.hosts.lock().unwrap();
            hosts.push(host);
            hosts.len() - 1
        };
        let is_alive = || number >= self.first_alive.load(Ordering::SeqCst);
        let copy = |mut from: &TcpStream, mut to: &TcpStream| {
            let mut buffer = [0; 16384];
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                if is_alive() {
                    to.write_all(&buffer[..length])?;
                }
            }
            if is_alive() { to.shutdown(Shutdown::Both) } else { Ok(()) }
        };
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        thread::scope(|scope| {
            scope.spawn(|| copy(server, client));
            copy(client, server).and(server.shutdown(Shutdown::Both))
        })
    }
}

/// Returns the host that the client wants.
fn greet(greeting: Greeting, mut client: &TcpStream) -> io::Result<String> {
    let mut reader = client;
    let mut take = |count: u8| {
        let mut bytes = vec![0; count.into()];
        reader.read_exact(&mut bytes).map(|()| bytes)
    };
    match greeting {
        Greeting::None => Ok(String::new()),
        Greeting::Connect => {
            let mut head = Vec::new();
            while !head.ends_with(b"\r\n\r\n") {
                head.extend(take(1)?);
            }
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            Ok(String::from_utf8_lossy(&head).split([' ', ':']).nth(1).unwrap_or_default().into())
        }
        Greeting::Socks5 => {
            let methods = take(2)?[1];
            take(methods)?;
            client.write_all(&[5, 0])?;
            let is_name = take(4)?[3] == 3;
            let length = if is_name { take(1)?[0] } else { 4 };
            let host = take(length)?;
            take(2)?;
            client.write_all(&[5, 0, 0, 1, 127, 0, 0, 1, 0, 0])?;
            Ok(if is_name { String::from_utf8_lossy(&host).into() } else { format!("{host:?}") })
        }
    }
}
