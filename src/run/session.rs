//! Answers the injected library of each process, and records what it reports.

use std::io::{self, BufReader};
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, MutexGuard, PoisonError};

use custack_inject::protocol::{Event, Settings, Wire};

use super::cupti;
use super::options::Options;
use super::recording::{Process, Recording};

pub struct Session<'a> {
    options: &'a Options,
    settings: Settings,
    recording: Mutex<Recording>,
}

impl<'a> Session<'a> {
    pub fn new(program: String, options: &'a Options, settings: Settings) -> io::Result<Self> {
        Ok(Self { options, settings, recording: Mutex::new(Recording::new(program)?) })
    }

    /// Talks to one process until it ends.
    pub fn serve(&self, socket: &UnixStream) {
        // A process may end, or be killed, at any point of the conversation.
        if let Err(error) = self.converse(socket)
            && error.kind() == io::ErrorKind::InvalidData
        {
            self.recording().trouble(format!("a process's measurements broke off: {error}"), self.options);
        }
    }

    pub fn finish(self) -> Recording {
        self.recording.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    fn recording(&self) -> MutexGuard<'_, Recording> {
        self.recording.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn converse(&self, mut socket: &UnixStream) -> io::Result<()> {
        self.settings.send(&mut socket)?;
        let (mut events, mut process) = (BufReader::new(socket), Process::default());
        loop {
            let event = Event::take(&mut events)?;
            let mut recording = self.recording();
            match event {
                Event::Started(id) => process.id = Some(id),
                Event::Kernel(kernel) => recording.plan(kernel, &process, self.options).send(&mut socket)?,
                Event::Launch(launch) => recording.launch(launch, &mut process)?,
                // Without its image a kernel is still measured, and the report says that it lacks the static side.
                Event::Image(cubin) => process.images.push(recording.images.add(&cubin).ok()),
                Event::LimitSet(bytes) => recording.limit_set = recording.limit_set.max(Some(bytes)),
                Event::Fault(error) => recording.stray_faults.push((error, process.unmeasured.clone())),
                Event::OutOfMemory => recording.out_of_memory = true,
                Event::Trouble(reason) => recording.trouble(reason, self.options),
                Event::NoCupti(errors) => recording.trouble(cupti::explain_failure(&errors), self.options),
            }
        }
    }
}
