//! `holdfast run`: holds locks while a command runs.
//!
//! Three processes are involved. This one sends the requests to the service. Its child, the
//! supervisor, starts the command and enforces a deadline, which this process postpones after each
//! successful refresh. The command is therefore stopped before the lease expires even if this
//! process is suspended, blocked or killed.

mod args;
mod deadline;
mod locks;
mod process_tree;
mod signals;
pub mod supervisor;
mod supervisor_handle;

use std::{pin::pin, process::ExitCode, time::Duration};

use tokio::{sync::mpsc, time::sleep};

pub use self::args::Args;
use self::{
    deadline::{BootInstant, LeaseSchedule},
    locks::RunLocks,
    signals::SignalReceiver,
    supervisor_handle::{SupervisorCommand, SupervisorHandle},
};
use super::{failure::FailureKind, output::print_diagnostic};

/// How long the release runs before a signal can cancel it. A signal often arrives twice, for
/// example from `timeout`, and the duplicate must not skip the release.
const MIN_RELEASE_TIME: Duration = Duration::from_secs(1);

pub async fn run_with_locks(args: Args) -> anyhow::Result<ExitCode> {
    let schedule = LeaseSchedule::new(args.ttl, args.grace)?;
    let mut locks = RunLocks::new(&args, schedule)?;
    // The supervisor is spawned before the signal handlers are installed, so that the command
    // inherits the signals that this process was started to ignore, for example by `nohup`.
    let mut supervisor = SupervisorHandle::spawn(&args.command)?;
    let mut signals = SignalReceiver::catch_interrupt_signals()?;

    let acquired_or_signal = tokio::select! {
        result = locks.acquire_all(args.wait) => Ok(result),
        signal = signals.receive_unignored_signal() => Err(signal),
    };
    let mut hold_until = None;
    let result = match acquired_or_signal {
        Ok(Ok(environment)) => {
            signals.catch_other_signals()?;
            hold_until = args.hold_for.map(|hold_for| BootInstant::now() + hold_for.duration());
            let deadline = locks.compute_deadline();
            supervisor.send_command(&SupervisorCommand::Start { environment, deadline });
            match wait_for_command(&locks, &mut supervisor, &mut signals).await {
                Ok(0) => verify_locks_held(&locks, hold_until).await.map(|()| 0),
                failure => failure,
            }
        }
        Ok(Err(error)) => apply_conflict_exit_code(error, args.conflict_exit_code),
        Err(signal) => Ok(signals::to_exit_code(signal.number)),
    };
    let hold_until = hold_until.filter(|_| matches!(result, Ok(0)));
    let interruption =
        async { tokio::join!(signals.receive_unignored_signal(), sleep(MIN_RELEASE_TIME)) };
    tokio::select! {
        () = release_locks(&locks, hold_until) => {}
        _ = interruption => print_diagnostic("interrupted; the remaining locks will expire"),
    }
    let exit_code = result?;
    signals.reraise_sigint(exit_code);
    Ok(exit_code.into())
}

/// Converts a lock conflict to `conflict_exit_code`, if that is set. Other errors are returned.
fn apply_conflict_exit_code(
    error: anyhow::Error,
    conflict_exit_code: Option<u8>,
) -> anyhow::Result<u8> {
    match (FailureKind::from_error(&error), conflict_exit_code) {
        // Nothing is printed, because cron sends any output by email.
        (Some(FailureKind::HeldByAnother), Some(0)) => Ok(0),
        (Some(FailureKind::HeldByAnother), Some(exit_code)) => {
            print_diagnostic(format!("{error:#}"));
            Ok(exit_code)
        }
        _ => Err(error),
    }
}

/// Refreshes the locks and forwards signals until the command has ended, and returns the exit code
/// for this process. If a lock is lost, it stops the command.
async fn wait_for_command(
    locks: &RunLocks,
    supervisor: &mut SupervisorHandle,
    signals: &mut SignalReceiver,
) -> anyhow::Result<u8> {
    let (deadline_sender, mut deadline_receiver) = mpsc::unbounded_channel();
    let mut lock_loss = pin!(async {
        tokio::select! {
            error = locks.refresh_periodically(deadline_sender) => error,
            error = locks.wait_for_dataset_loss() => error,
        }
    });
    loop {
        tokio::select! {
            biased;
            exit_code = supervisor.wait_for_exit() => return exit_code,
            Some(deadline) = deadline_receiver.recv() => {
                supervisor.send_command(&SupervisorCommand::SetDeadline(deadline));
            }
            signal = signals.receive_signal() => {
                supervisor.send_command(&SupervisorCommand::ForwardSignal(signal));
            }
            error = &mut lock_loss => {
                supervisor.send_command(&SupervisorCommand::Stop);
                print_diagnostic(format!("stopping the command: {error:#}"));
                supervisor.wait_for_exit().await?;
                return Ok(FailureKind::NotHeld as u8);
            }
        }
    }
}

/// Refreshes once more after the command has succeeded, and fails if a lock was lost since the
/// previous refresh. If `hold_until` is in the future, the new lease lasts until then.
async fn verify_locks_held(
    locks: &RunLocks,
    hold_until: Option<BootInstant>,
) -> anyhow::Result<()> {
    let hold_until = hold_until.filter(|instant| !instant.duration_from_now().is_zero());
    let result = match hold_until {
        Some(expiry) => locks.refresh_with_expiry(expiry).await,
        None => locks.refresh_all().await,
    };
    match result {
        Err(error) if FailureKind::from_error(&error) == Some(FailureKind::NotHeld) => {
            return Err(error.context("the command may have finished without its locks"));
        }
        Err(error) if hold_until.is_some() => print_diagnostic(format!(
            "the locks may expire before --hold-for has elapsed: {error:#}"
        )),
        _ => {}
    }
    Ok(())
}

/// Releases the locks, but not before `hold_until`. If the lease of `--ttl` would have expired by
/// then, the locks are left to expire, since `verify_locks_held` has set their expiry.
async fn release_locks(locks: &RunLocks, hold_until: Option<BootInstant>) {
    if let Some(hold_until) = hold_until {
        if hold_until >= locks.compute_lease_expiry() {
            return;
        }
        // The API cannot shorten a lease, so only a release ends this one on time.
        sleep(hold_until.duration_from_now()).await;
    }
    locks.release_all().await;
}
