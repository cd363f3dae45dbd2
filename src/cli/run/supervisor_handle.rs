//! Spawns the supervisor process and sends it commands through a pipe.

use std::{
    ffi::OsString,
    io::{PipeWriter, Write},
    os::fd::AsRawFd,
};

use anyhow::{Context, bail};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use serde::{Deserialize, Serialize};
use tokio::{
    process::{Child, Command},
    signal::unix::{SignalKind, signal},
};

use super::{
    deadline::{BootInstant, Deadline},
    process_tree,
    signals::CaughtSignal,
};

/// The names and values of the variables to add to the command's environment.
pub type Environment = Vec<(String, String)>;

/// Sent as one line of JSON. End of file on the pipe means that `holdfast run` has exited.
#[derive(Serialize, Deserialize)]
pub enum SupervisorCommand {
    Start { environment: Environment, deadline: Deadline },
    SetDeadline(Deadline),
    ForwardSignal(CaughtSignal),
    Stop,
}

pub struct SupervisorHandle {
    child: Child,
    pipe_writer: PipeWriter,
}

impl SupervisorHandle {
    /// Spawns a supervisor, which runs `command_line` when it receives `Start`.
    ///
    /// The supervisor has its own process group, so neither Ctrl-Z nor a signal to the shell's job
    /// reaches it. The user's command joins this process's group, so it can use the terminal as it
    /// would without `holdfast run`.
    pub fn spawn(command_line: &[OsString]) -> anyhow::Result<Self> {
        // If SIGCHLD is ignored, the kernel discards children's exit statuses. Installing a handler
        // restores them, in this process and in its descendants.
        drop(signal(SignalKind::child())?);
        process_tree::become_subreaper();
        let (pipe_reader, pipe_writer) = std::io::pipe()?;
        // Clears close-on-exec, so that the supervisor inherits the descriptor.
        fcntl(&pipe_reader, FcntlArg::F_SETFD(FdFlag::empty()))?;
        let child = Command::new(std::env::current_exe()?)
            .arg("supervise")
            .arg(pipe_reader.as_raw_fd().to_string())
            .arg(nix::unistd::getpgrp().to_string())
            .arg("--")
            .args(command_line)
            .process_group(0)
            .spawn()
            .context("cannot start the supervisor")?;
        Ok(Self { child, pipe_writer })
    }

    /// Ignores a write error: it means that the supervisor has exited, which `wait_for_exit`
    /// reports.
    pub fn send_command(&mut self, command: &SupervisorCommand) {
        let line = serde_json::to_string(command).expect("every variant is serializable") + "\n";
        let _ = self.pipe_writer.write_all(line.as_bytes());
    }

    /// Returns the supervisor's exit code. If a signal killed it, kills the user's command too.
    pub async fn wait_for_exit(&mut self) -> anyhow::Result<u8> {
        let status = self.child.wait().await?;
        let Some(exit_code) = status.code() else {
            process_tree::stop_descendants(BootInstant::now());
            bail!("the command was killed, because its supervisor ended with {status}");
        };
        Ok(exit_code as u8)
    }
}
