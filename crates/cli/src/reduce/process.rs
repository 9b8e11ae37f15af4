//! Runs commands that may hang, and leaves none of their processes behind.

use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;
use std::{io, thread};

#[derive(Debug)]
enum Event {
    Exited,
    Interrupted,
}

#[derive(Debug)]
pub(crate) struct Runner {
    sender: Sender<Event>,
    events: Receiver<Event>,
}

impl Runner {
    /// Takes over Ctrl-C and the other signals that ask a program to end, which a command in a
    /// process group of its own would never get.
    pub(crate) fn new() -> io::Result<Self> {
        let (sender, events) = mpsc::channel();
        let interrupts = sender.clone();
        ctrlc::set_handler(move || _ = interrupts.send(Event::Interrupted))
            .map_err(io::Error::other)?;
        Ok(Self { sender, events })
    }

    /// The command's status, unless it ran out of time. Fails with `ErrorKind::Interrupted` once
    /// one of those signals has come.
    pub(crate) fn run(
        &self,
        command: &mut Command,
        limit: Duration,
    ) -> io::Result<Option<ExitStatus>> {
        let mut child = command.process_group(0).spawn()?;
        let (group, sender) = (Pid::from_child(&child), &self.sender);
        let first = thread::scope(|scope| {
            scope.spawn(move || {
                // Until the leader is reaped, no other group can be given its number.
                let without_reaping = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
                _ = retry_on_intr(|| waitid(WaitId::Pid(group), without_reaping));
                _ = sender.send(Event::Exited);
            });
            let first = self.events.recv_timeout(limit).ok();
            // Either fails only if there is nothing left to kill. The leader may have left its group.
            _ = kill_process_group(group, Signal::KILL);
            _ = child.kill();
            first
        });
        let status = child.wait()?;
        let is_in_time = first.is_some();
        let mut events = first.into_iter().chain(self.events.try_iter());
        match events.any(|event| matches!(event, Event::Interrupted)) {
            true => Err(io::ErrorKind::Interrupted.into()),
            false => Ok(is_in_time.then_some(status)),
        }
    }
}
