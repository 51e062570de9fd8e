//! A slow link on loopback.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

pub struct Relay {
    /// Where it listens, as `HOST:PORT`.
    pub address: String,
}

impl Relay {
    /// Passes connections on to `target`, with this round-trip time and, in each direction, this bandwidth.
    pub fn start(target: &str, round_trip: Duration, bytes_per_second: f64) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, target) = (listener.local_addr().unwrap().to_string(), target.to_owned());
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let Ok(far) = TcpStream::connect(&target) else { continue };
                for (from, to) in [(&near, &far), (&far, &near)] {
                    to.set_nodelay(true).unwrap();
                    forward(from.try_clone().unwrap(), to.try_clone().unwrap(), round_trip / 2, bytes_per_second);
                }
            }
        });
        Self { address }
    }
}

fn forward(mut from: TcpStream, mut to: TcpStream, delay: Duration, bytes_per_second: f64) {
    let (in_flight, arriving) = mpsc::channel::<(Instant, Vec<u8>)>();
    thread::spawn(move || {
        let (mut buffer, mut busy_until) = (vec![0; 1 << 16], Instant::now());
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            busy_until = busy_until.max(Instant::now()) + Duration::from_secs_f64(count as f64 / bytes_per_second);
            if in_flight.send((busy_until + delay, buffer[..count].to_vec())).is_err() {
                break;
            }
        }
    });
    thread::spawn(move || {
        for (due, bytes) in arriving {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            if to.write_all(&bytes).is_err() {
                break;
            }
        }
        drop(to.shutdown(Shutdown::Both));
    });
}
