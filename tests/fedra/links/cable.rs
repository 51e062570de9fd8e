//! A link on loopback that can be cut, lose what comes back, lead somewhere else, or be an HTTP proxy.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

pub struct Cable {
    /// `HOST:PORT`
    pub address: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    target: Option<String>,
    sockets: Vec<TcpStream>,
    /// The connections before this one lose what comes back.
    deaf_before: usize,
    connections: usize,
    proxy_requests: Vec<String>,
}

impl Cable {
    pub fn new() -> Self {
        Self::start(None)
    }

    /// It lets a CONNECT with this `Proxy-Authorization` through to its own target.
    pub fn proxy(authorization: &'static str) -> Self {
        Self::start(Some(authorization))
    }

    fn start(authorization: Option<&'static str>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let cable = Self { address: listener.local_addr().unwrap().to_string(), state: Arc::default() };
        let state = cable.state.clone();
        thread::spawn(move || {
            for mut near in listener.incoming().flatten() {
                if authorization.is_none_or(|expected| admits(&mut near, expected, &state)) {
                    join(near, &state);
                }
            }
        });
        cable
    }

    pub fn lead_to(&self, target: &str) {
        self.state().target = Some(target.into());
    }

    /// Breaks its connections, and those to come until it leads somewhere again.
    pub fn cut(&self) {
        let mut state = self.state();
        state.target = None;
        for socket in state.sockets.drain(..) {
            drop(socket.shutdown(Shutdown::Both));
        }
    }

    /// Its present connections stay open, and silently lose all that the target sends.
    pub fn lose_answers(&self) {
        let mut state = self.state();
        state.deaf_before = state.connections;
    }

    pub fn proxy_requests(&self) -> Vec<String> {
        self.state().proxy_requests.clone()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

fn admits(near: &mut TcpStream, authorization: &str, state: &Mutex<State>) -> bool {
    let (mut head, mut byte) = (String::new(), [0]);
    while !head.ends_with("\r\n\r\n") && near.read_exact(&mut byte).is_ok() {
        head.push(byte[0].into());
    }
    let is_known = head.contains(&format!("Proxy-Authorization: {authorization}\r\n"));
    state.lock().unwrap().proxy_requests.push(head);
    let status = if is_known { "200 OK" } else { "407 Proxy Authentication Required" };
    near.write_all(format!("HTTP/1.1 {status}\r\n\r\n").as_bytes()).is_ok() && is_known
}

fn join(near: TcpStream, shared: &Arc<Mutex<State>>) {
    let mut state = shared.lock().unwrap();
    let Some(far) = state.target.as_ref().and_then(|target| TcpStream::connect(target).ok()) else { return };
    let number = state.connections;
    state.connections += 1;
    for (from, to, comes_back) in [(&near, &far, false), (&far, &near, true)] {
        let (mut from, mut to, shared) = (from.try_clone().unwrap(), to.try_clone().unwrap(), shared.clone());
        to.set_nodelay(true).unwrap();
        thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(count @ 1..) = from.read(&mut buffer) {
                let is_lost = comes_back && number < shared.lock().unwrap().deaf_before;
                if !is_lost && to.write_all(&buffer[..count]).is_err() {
                    break;
                }
            }
            drop(to.shutdown(Shutdown::Both));
        });
    }
    state.sockets.extend([near, far]);
}
