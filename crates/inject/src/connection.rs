//! The connection to `custack`.

use std::io;
use std::os::unix::net::UnixStream;
use std::sync::Mutex;

use crate::lock;
use crate::protocol::{Event, Kernel, Plan, SOCKET_VARIABLE, Settings, Wire};

/// Once `custack` has gone, the program must run on: messages are dropped, and nothing more is planned.
pub struct Connection {
    socket: Mutex<UnixStream>,
    images_sent: Mutex<u32>,
}

impl Connection {
    pub fn connect() -> io::Result<(Self, Settings)> {
        let path = std::env::var_os(SOCKET_VARIABLE).ok_or(io::ErrorKind::NotFound)?;
        let mut socket = UnixStream::connect(path)?;
        let settings = Settings::take(&mut socket)?;
        Event::Started(std::process::id()).send(&mut socket)?;
        Ok((Self { socket: Mutex::new(socket), images_sent: Mutex::new(0) }, settings))
    }

    pub fn tell(&self, event: &Event) {
        let _ = event.send(&mut *lock(&self.socket));
    }

    /// Returns the image's number.
    pub fn send_image(&self, cubin: &[u8]) -> u32 {
        let mut sent = lock(&self.images_sent);
        self.tell(&Event::Image(cubin.to_vec()));
        *sent += 1;
        *sent - 1
    }

    pub fn plan(&self, kernel: Kernel) -> Plan {
        let socket = &mut *lock(&self.socket);
        let answer = Event::Kernel(kernel).send(socket).and_then(|()| Plan::take(socket));
        answer.unwrap_or(Plan { kernel: 0, launches: Some(0), bound: None, stride: None, imports: Vec::new() })
    }
}
