//! Which file the build was making when a message was printed.

use std::sync::Arc;

const CMAKE_STEPS: [&str; 4] =
    ["Building CUDA object ", "Linking CUDA device code ", "Linking CUDA executable ", "Linking CUDA shared library "];
const MAX_PATH_BYTES: usize = 4096;

#[derive(Default)]
pub struct BuildStep {
    output: Option<Arc<str>>,
    /// Whether make or a script has started a step before. Those may still be running.
    has_started: bool,
}

impl BuildStep {
    pub fn output(&self) -> Option<Arc<str>> {
        self.output.clone()
    }

    /// Takes note of a line that is no message.
    pub fn observe(&mut self, line: &str) {
        // Ninja prints a step's output in one piece, straight after its status line.
        if let Some(description) = after_ninja_status(line) {
            self.output = named_output(description).map(Arc::from);
        } else if let Some(path) = named_output(line).filter(|path| self.output.as_deref() != Some(path)) {
            // Under CMake's makefiles a path counts from a folder that the log doesn't name.
            let is_sure = !self.has_started && !line.contains("%] ");
            self.output = is_sure.then(|| path.into());
            self.has_started = true;
        }
    }
}

/// What follows `[11/64] `.
fn after_ninja_status(line: &str) -> Option<&str> {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    memchr::memchr_iter(b'[', line.as_bytes()).take(3).find_map(|at| {
        let (status, description) = line[at + 1..].split_once(']')?;
        let (done, total) = status.split_once('/')?;
        (is_number(done) && is_number(total)).then_some(description)
    })
}

fn named_output(line: &str) -> Option<&str> {
    let path = if line.contains(" CUDA ") {
        CMAKE_STEPS.iter().find_map(|step| line.split_once(step))?.1.trim()
    } else if line.contains("nvcc") {
        let mut words = line.split_once("nvcc")?.1.split_ascii_whitespace();
        words.find(|word| *word == "-o").and_then(|_| words.next()).filter(|path| !path.contains(['"', '\'']))?
    } else {
        return None;
    };
    (!path.is_empty() && path.len() <= MAX_PATH_BYTES).then_some(path)
}
