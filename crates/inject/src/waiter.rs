//! Waiting with a time limit for a call that has none.
//!
//! A kernel may wait for the host, or for a kernel that is not launched yet. Waiting for it without end would hang a
//! program that is correct.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;
use std::{io, thread};

/// Makes one blocking call, again and again, on a thread of its own.
pub struct Waiter<T> {
    requests: Sender<()>,
    answers: Receiver<T>,
    /// A call that timed out has not returned yet.
    overdue: bool,
}

impl<T: Send + 'static> Waiter<T> {
    pub fn new(call: impl Fn() -> T + Send + 'static) -> io::Result<Self> {
        let ((requests, asked), (answer, answers)) = (channel(), channel());
        let serve = move || asked.iter().try_for_each(|()| answer.send(call()).ok());
        thread::Builder::new().name("custack".into()).spawn(serve)?;
        Ok(Self { requests, answers, overdue: false })
    }

    /// Whether the last wait ended without an answer.
    pub fn is_overdue(&self) -> bool {
        self.overdue
    }

    /// The call's result, unless it takes too long. While an earlier call is overdue, gives up at once.
    pub fn wait(&mut self, timeout: Duration) -> Option<T> {
        if self.overdue {
            self.answers.try_recv().ok()?;
        }
        self.requests.send(()).ok()?;
        let answer = self.answers.recv_timeout(timeout).ok();
        self.overdue = answer.is_none();
        answer
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overdue_answer_is_never_taken_for_a_fresh_one() {
        let (release, released) = channel();
        let mut waiter = Waiter::new(move || released.recv().unwrap()).unwrap();
        assert_eq!(waiter.wait(Duration::from_millis(1)), None);
        assert_eq!(waiter.wait(Duration::MAX), None);

        release.send("stale").unwrap();
        release.send("fresh").unwrap();
        assert_eq!(std::iter::repeat_with(|| waiter.wait(Duration::MAX)).flatten().next(), Some("fresh"));
    }
}
