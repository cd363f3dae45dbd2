//! `holdfast supervise`: the command's parent process, which stops it at the deadline. It does no
//! network I/O, so no outage can delay it.

use std::{
    ffi::OsString,
    io::ErrorKind,
    os::{
        fd::RawFd,
        unix::process::{CommandExt, ExitStatusExt},
    },
    process::{Child, Command, ExitCode},
    time::Duration,
};

use anyhow::Context;
use nix::{
    errno::Errno,
    sys::signal::{SigSet, Signal, kill},
    unistd::{Pid, getpgid},
};
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    net::unix::pipe,
    signal::unix::{SignalKind, signal},
    time::{sleep, timeout},
};

use super::{
    deadline::Deadline,
    process_tree,
    signals::{self, CaughtSignal},
    supervisor_handle::{Environment, SupervisorCommand},
};
use crate::cli::{failure::FailureKind, output::print_diagnostic};

/// Timers pause while the machine is suspended, so the deadline is also checked at this interval.
const DEADLINE_CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// A signal to the whole process group can end the child before `holdfast run` has forwarded it.
/// This is how long the supervisor waits for such a `ForwardSignal`.
const FORWARDED_SIGNAL_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Args {
    /// The inherited read end of the pipe from `holdfast run`
    pipe_fd: RawFd,
    /// The process group of `holdfast run`, which the child joins
    process_group: i32,
    #[arg(last = true, required = true)]
    command_line: Vec<OsString>,
}

/// Reads the messages that `SupervisorHandle` sends.
struct CommandReceiver(Lines<BufReader<pipe::Receiver>>);

impl CommandReceiver {
    fn from_fd(pipe_fd: RawFd) -> anyhow::Result<Self> {
        let pipe = pipe::OpenOptions::new().open_receiver(format!("/dev/fd/{pipe_fd}"))?;
        nix::unistd::close(pipe_fd)?;
        Ok(Self(BufReader::new(pipe).lines()))
    }

    /// Returns `None` when `holdfast run` has exited.
    async fn receive_command(&mut self) -> Option<SupervisorCommand> {
        serde_json::from_str(&self.0.next_line().await.ok()??).ok()
    }

    /// Returns whether, within `FORWARDED_SIGNAL_TIMEOUT`, `holdfast run` forwards a signal that is
    /// not ignored, sends `Stop` or exits.
    async fn wait_for_interruption(&mut self) -> bool {
        let interruption = async {
            while let Some(
                SupervisorCommand::SetDeadline(_)
                | SupervisorCommand::ForwardSignal(CaughtSignal { is_ignored: true, .. }),
            ) = self.receive_command().await
            {}
        };
        timeout(FORWARDED_SIGNAL_TIMEOUT, interruption).await.is_ok()
    }
}

enum TerminationReason {
    /// The child exited with 0 and was not interrupted. Its background processes keep running.
    Succeeded,
    /// The child failed or was interrupted, with this exit code. Its descendants may still be
    /// running, for example if it was a shell script that was killed.
    FailedOrInterrupted(u8),
    /// `holdfast run` lost a lock.
    StopRequested,
    DeadlineReached,
    /// `holdfast run` was killed.
    ParentExited,
}

pub async fn run_supervisor(args: Args) -> anyhow::Result<ExitCode> {
    let mut commands =
        CommandReceiver::from_fd(args.pipe_fd).context("cannot open the supervisor's pipe")?;
    let Some(SupervisorCommand::Start { environment, mut deadline }) =
        commands.receive_command().await
    else {
        return Ok(ExitCode::SUCCESS);
    };
    process_tree::become_subreaper();
    let spawn_result = spawn_child(&args, environment, deadline);
    // This process is not in the terminal's foreground group, so under `stty tostop` a diagnostic
    // would suspend it. The signal is blocked after the spawn, because a child inherits the mask.
    SigSet::from(Signal::SIGTTOU).thread_block()?;

    let process_group = Pid::from_raw(args.process_group);
    let reason =
        monitor_child(&mut spawn_result?, process_group, &mut commands, &mut deadline).await;
    if !matches!(reason, Ok(TerminationReason::Succeeded)) {
        process_tree::stop_descendants(deadline.get_sigkill_time());
    }
    // Diagnostics are printed after the child is stopped, because a write to a full pipe blocks.
    match reason? {
        TerminationReason::Succeeded => return Ok(ExitCode::SUCCESS),
        TerminationReason::FailedOrInterrupted(exit_code) => return Ok(exit_code.into()),
        TerminationReason::StopRequested => {}
        TerminationReason::DeadlineReached => {
            print_diagnostic("stopped the command: its locks were not refreshed in time");
        }
        TerminationReason::ParentExited => {
            print_diagnostic("stopped the command: `holdfast run` was killed");
        }
    }
    Ok(FailureKind::NotHeld.into())
}

fn spawn_child(args: &Args, environment: Environment, deadline: Deadline) -> anyhow::Result<Child> {
    if deadline.get_time_until_sigterm().is_zero() {
        return Err(FailureKind::NotHeld
            .with_message("too little of the lease remains to start the command; increase --ttl"));
    }
    let program = &args.command_line[0];
    let spawn_with_args = |command: &mut Command| {
        command.args(&args.command_line[1..]).envs(environment.clone());
        command.process_group(args.process_group).spawn()
    };
    let result = spawn_with_args(&mut Command::new(program)).or_else(|error| {
        if error.raw_os_error() != Some(Errno::ENOEXEC as i32) {
            return Err(error);
        }
        // Like `env`, this runs a script that has no `#!` line with the shell.
        spawn_with_args(Command::new("/bin/sh").args(["-c", r#"exec "$0" "$@""#]).arg(program))
    });
    result.map_err(|error| {
        let kind = match error.kind() {
            ErrorKind::NotFound => FailureKind::CommandNotFound,
            _ => FailureKind::CannotExecute,
        };
        kind.with_message(format!("cannot run {}: {error}", program.display()))
    })
}

/// Handles `commands` until `child` exits or must be stopped.
async fn monitor_child(
    child: &mut Child,
    process_group: Pid,
    commands: &mut CommandReceiver,
    deadline: &mut Deadline,
) -> anyhow::Result<TerminationReason> {
    // The supervisor must survive these signals even if they are sent to every process. Only the
    // copies that `holdfast run` forwards are acted on.
    for forwarded_signal in signals::INTERRUPT_SIGNALS.into_iter().chain(signals::OTHER_SIGNALS) {
        drop(signal(SignalKind::from_raw(forwarded_signal as i32))?);
    }
    let mut sigchld = signal(SignalKind::child())?;
    let (child_pid, mut was_interrupted) = (Pid::from_raw(child.id() as i32), false);
    loop {
        if let Some(status) = child.try_wait()? {
            let exit_code = match status.code() {
                Some(exit_code) => exit_code as u8,
                None => signals::to_exit_code(status.signal().unwrap_or(0)),
            };
            let failed_or_interrupted = exit_code != 0
                || was_interrupted
                || (process_tree::has_children() && commands.wait_for_interruption().await);
            return Ok(match failed_or_interrupted {
                true => TerminationReason::FailedOrInterrupted(exit_code),
                false => TerminationReason::Succeeded,
            });
        }
        process_tree::reap_orphans(child_pid);
        tokio::select! {
            biased;
            command = commands.receive_command() => match command {
                Some(SupervisorCommand::SetDeadline(new_deadline)) => *deadline = new_deadline,
                Some(SupervisorCommand::ForwardSignal(caught)) => {
                    was_interrupted |= !caught.is_ignored;
                    forward_signal(&caught, child_pid, process_group)?;
                }
                Some(SupervisorCommand::Stop | SupervisorCommand::Start { .. }) => {
                    return Ok(TerminationReason::StopRequested);
                }
                None => return Ok(TerminationReason::ParentExited),
            },
            _ = sigchld.recv() => {}
            () = sleep(deadline.get_time_until_sigterm().min(DEADLINE_CHECK_INTERVAL)) => {}
        }
        if deadline.get_time_until_sigterm().is_zero() {
            return Ok(TerminationReason::DeadlineReached);
        }
    }
}

fn forward_signal(caught: &CaughtSignal, child_pid: Pid, process_group: Pid) -> nix::Result<()> {
    let signal = Signal::try_from(caught.number)?;
    // The terminal has already signalled the child, unless that has left `process_group`, as
    // `timeout` does. Many programs skip their cleanup if they receive a second Ctrl-C.
    let is_duplicate = caught.is_from_terminal && getpgid(Some(child_pid)) == Ok(process_group);
    if !is_duplicate {
        let _ = kill(child_pid, signal);
    }
    // A suspended child would never handle the signal, and would keep the locks indefinitely.
    if matches!(signal, Signal::SIGTERM | Signal::SIGHUP) && !caught.is_ignored {
        let _ = kill(child_pid, Signal::SIGCONT);
    }
    Ok(())
}
