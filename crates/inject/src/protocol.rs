//! What the injected library and `custack` say to each other. Both ends come from one build, so it has no version.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

/// The environment variable that names the socket on which `custack` listens.
pub const SOCKET_VARIABLE: &str = "CUSTACK_RUN_SOCKET";

/// A value that can cross the socket.
pub trait Wire: Sized {
    /// Appends the value's bytes.
    fn put(&self, bytes: &mut Vec<u8>);

    /// Reads one value.
    fn take(from: &mut impl Read) -> io::Result<Self>;

    /// Writes the value in one piece.
    fn send(&self, to: &mut impl Write) -> io::Result<()> {
        let mut bytes = Vec::new();
        self.put(&mut bytes);
        to.write_all(&bytes)
    }
}

/// Defines a struct that crosses the socket field by field.
macro_rules! wire_struct {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct $name { $($(#[$doc])* pub $field: $type,)* }

        impl Wire for $name {
            fn put(&self, bytes: &mut Vec<u8>) {
                $(self.$field.put(bytes);)*
            }

            fn take(from: &mut impl Read) -> io::Result<Self> {
                Ok(Self { $($field: Wire::take(from)?,)* })
            }
        }
    };
}

/// Defines an enum that crosses the socket as a tag and at most one value.
macro_rules! wire_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $tag:literal => $variant:ident $(($value:ident: $type:ty))?,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub enum $name { $($(#[$doc])* $variant $(($type))?,)* }

        impl Wire for $name {
            fn put(&self, bytes: &mut Vec<u8>) {
                match self {
                    $(Self::$variant $(($value))? => {
                        u32::put(&$tag, bytes);
                        $($value.put(bytes);)?
                    })*
                }
            }

            fn take(from: &mut impl Read) -> io::Result<Self> {
                match u32::take(from)? {
                    $($tag => Ok(Self::$variant $((<$type>::take(from)?))?),)*
                    tag => Err(io::Error::new(io::ErrorKind::InvalidData, format!("unknown message {tag}"))),
                }
            }
        }
    };
}

wire_struct! {
    /// What `custack` says first.
    Settings {
        /// The limit to measure under, if the user chose one.
        stack_limit: Option<u32>,
        /// How long to wait for the GPU before letting the program go on.
        timeout_ms: u32,
        /// The CUPTI libraries to try, in order.
        cupti: Vec<PathBuf>,
        /// How the driver treats a stack limit.
        rules: LimitRules,
    }
}

wire_struct! {
    /// The driver's rules for the stack limit, in bytes.
    #[derive(Copy)]
    LimitRules {
        /// The limit until a program sets one.
        default: u32,
        /// The largest limit.
        max: u32,
        /// A limit is rounded up to a multiple of this.
        step: u32,
    }
}

impl LimitRules {
    pub(crate) fn round(self, bytes: u32) -> u32 {
        bytes.next_multiple_of(self.step)
    }
}

wire_enum! {
    /// What the library says.
    Event {
        /// Why this process, or some of its work, can't be measured.
        0 => Trouble(reason: String),
        /// The driver loaded this cubin.
        1 => Image(cubin: Vec<u8>),
        /// A kernel is about to be launched for the first time. `custack` answers with a [`Plan`].
        2 => Kernel(kernel: Kernel),
        /// A launch is over.
        3 => Launch(launch: Launch),
        /// The program set the stack limit.
        4 => LimitSet(bytes: u32),
        /// A call of the program's returned this fault, and no measured launch is to blame.
        5 => Fault(error: String),
        /// A call of the program's ran out of GPU memory.
        6 => OutOfMemory,
        /// No CUPTI could be used: a line for each that was tried.
        7 => NoCupti(errors: String),
        /// The id of this process. It comes first.
        8 => Started(process: u32),
    }
}

wire_struct! {
    /// A GPU.
    Device {
        /// As in `NVIDIA H100 80GB HBM3`.
        name: String,
        /// The compute capability without its dot.
        sm: u32,
        /// The number of SMs.
        multiprocessors: u32,
        /// The most threads that one SM holds at once.
        threads_per_multiprocessor: u32,
    }
}

impl Device {
    /// How many threads the driver reserves a stack for.
    pub fn slots(&self) -> u32 {
        self.multiprocessors * self.threads_per_multiprocessor
    }
}

wire_struct! {
    /// A kernel as the driver describes it.
    Kernel {
        /// The mangled name. None stands for every launch of a graph.
        symbol: Option<String>,
        /// Which of the images that this process has sent holds it, where that is known.
        image: Option<u32>,
        /// Tells apart kernels of one name otherwise.
        registers: u32,
        /// The stack that the driver reserves for it unasked.
        reserved: u32,
        /// Where it runs.
        device: Device,
    }
}

wire_struct! {
    /// What to do about a kernel.
    Plan {
        /// What its launches call it.
        kernel: u32,
        /// How many more launches to measure, if not all.
        launches: Option<u32>,
        /// Its static bound, if it has one. Painting little more than that is much cheaper.
        bound: Option<u32>,
        /// The most stack that it can pass over without a write, if that is known. A reading ends after this much.
        stride: Option<u32>,
        /// The device runtime's functions that its module imports. They decide where its stack starts.
        imports: Vec<String>,
    }
}

wire_struct! {
    /// One launch.
    Launch {
        /// From the [`Plan`].
        kernel: u32,
        /// The limit that the program had set, or the default.
        program_limit: u32,
        /// The stack that it would have had without custack: the driver raises the limit for large frames.
        limit_alone: u32,
        /// The stack that it had.
        limit: u32,
        /// What came of it.
        outcome: Outcome,
    }
}

wire_enum! {
    /// What came of a launch.
    Outcome {
        /// The deepest byte that any thread wrote.
        0 => Peak(bytes: u32),
        /// Some threads reached the end of the paint, so they may have gone further.
        1 => Full,
        /// The paint was gone from most slots.
        2 => PaintLost,
        /// The painter could not hold every slot at once.
        3 => Uncovered,
        /// The kernel ran and ended in this error.
        4 => Failed(error: String),
        /// The driver refused the launch with this error.
        5 => Refused(error: String),
        /// It was recorded into a graph, and did not run.
        6 => Captured,
        /// Another stream was being captured, which waiting for the GPU would have broken.
        7 => DuringCapture,
        /// The plan left it out.
        8 => Skipped,
        /// It, or earlier work, did not end in time.
        9 => TimedOut,
        /// One of the library's own calls failed.
        10 => Unmeasurable(error: String),
        /// Its context is shared with a graphics API, for which a launch may be only recorded.
        11 => Graphics,
    }
}

impl Wire for u32 {
    fn put(&self, bytes: &mut Vec<u8>) {
        bytes.extend(self.to_le_bytes());
    }

    fn take(from: &mut impl Read) -> io::Result<Self> {
        let mut bytes = [0; 4];
        from.read_exact(&mut bytes)?;
        Ok(Self::from_le_bytes(bytes))
    }
}

fn put_slice(slice: &[u8], bytes: &mut Vec<u8>) {
    (slice.len() as u32).put(bytes);
    bytes.extend_from_slice(slice);
}

impl Wire for Vec<u8> {
    fn put(&self, bytes: &mut Vec<u8>) {
        put_slice(self, bytes);
    }

    fn take(from: &mut impl Read) -> io::Result<Self> {
        let (length, mut bytes) = (u32::take(from)?, Vec::new());
        let read = from.take(length.into()).read_to_end(&mut bytes)?;
        if read == length as usize { Ok(bytes) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }
}

impl Wire for String {
    fn put(&self, bytes: &mut Vec<u8>) {
        put_slice(self.as_bytes(), bytes);
    }

    fn take(from: &mut impl Read) -> io::Result<Self> {
        Ok(Self::from_utf8_lossy(&Vec::<u8>::take(from)?).into_owned())
    }
}

impl Wire for PathBuf {
    fn put(&self, bytes: &mut Vec<u8>) {
        put_slice(self.as_os_str().as_bytes(), bytes);
    }

    fn take(from: &mut impl Read) -> io::Result<Self> {
        Ok(OsString::from_vec(Wire::take(from)?).into())
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn put(&self, bytes: &mut Vec<u8>) {
        (self.len() as u32).put(bytes);
        self.iter().for_each(|value| value.put(bytes));
    }

    fn take(from: &mut impl Read) -> io::Result<Self> {
        (0..u32::take(from)?).map(|_| T::take(from)).collect()
    }
}

impl<T: Wire> Wire for Option<T> {
    fn put(&self, bytes: &mut Vec<u8>) {
        u32::from(self.is_some()).put(bytes);
        self.iter().for_each(|value| value.put(bytes));
    }

    fn take(from: &mut impl Read) -> io::Result<Self> {
        (u32::take(from)? != 0).then(|| T::take(from)).transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_crosses<T: Wire + PartialEq + std::fmt::Debug>(value: T) {
        let mut bytes = Vec::new();
        value.send(&mut bytes).unwrap();
        assert_eq!(T::take(&mut &bytes[..]).unwrap(), value);
        // A process may be killed in the middle of a message.
        for cut in 0..bytes.len() {
            assert_eq!(T::take(&mut &bytes[..cut]).unwrap_err().kind(), io::ErrorKind::UnexpectedEof, "{value:?}");
        }
    }

    #[test]
    fn a_message_arrives_whole_or_not_at_all() {
        let device = Device { name: "H100".into(), sm: 90, multiprocessors: 132, threads_per_multiprocessor: 2048 };
        let outcome = Outcome::Failed("CUDA_ERROR_ILLEGAL_ADDRESS".into());
        let odd_path = OsString::from_vec(b"/a:b\n\xff".to_vec()).into();
        let rules = LimitRules { default: 1, max: 2, step: 3 };
        assert_crosses(Settings { stack_limit: None, timeout_ms: 5, cupti: vec![odd_path, "cupti".into()], rules });
        assert_crosses(Plan {
            kernel: 3,
            launches: Some(0),
            bound: None,
            stride: Some(8),
            imports: vec!["cudaGraphLaunch".into()],
        });
        assert_crosses(Event::Image(vec![0, 1, 255]));
        assert_crosses(Event::Kernel(Kernel {
            symbol: Some("_Z1kv".into()),
            image: Some(2),
            registers: 8,
            reserved: 16,
            device,
        }));
        assert_crosses(Event::Launch(Launch { kernel: 1, program_limit: 2, limit_alone: 3, limit: 4, outcome }));
        assert_crosses(Event::OutOfMemory);
    }

    #[test]
    fn an_unknown_tag_is_an_error() {
        assert_eq!(Event::take(&mut &[99, 0, 0, 0][..]).unwrap_err().kind(), io::ErrorKind::InvalidData);
    }
}
