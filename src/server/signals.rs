//! The signals that stop the service.

use std::process::{Command, Stdio};

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// Returns a token that SIGTERM, SIGINT or SIGHUP cancels. An ignored SIGHUP stays ignored.
pub fn listen_for_shutdown() -> std::io::Result<CancellationToken> {
    let shutdown = CancellationToken::new();
    let hangup = is_hangup_fatal().then(SignalKind::hangup);
    for kind in [SignalKind::terminate(), SignalKind::interrupt()].into_iter().chain(hangup) {
        let (mut signal, shutdown) = (signal(kind)?, shutdown.clone());
        tokio::spawn(async move {
            signal.recv().await;
            tracing::info!("shutting down");
            shutdown.cancel();
        });
    }
    Ok(shutdown)
}

/// Returns false if SIGHUP is ignored, as under `nohup`, which installing a handler would undo.
/// Reading the signal's disposition requires `unsafe`, so this tests a child shell, which inherits
/// it. If there is no shell, it also returns false.
fn is_hangup_fatal() -> bool {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", "kill -HUP $$"]).env_clear().stdin(Stdio::null());
    shell.status().is_ok_and(|status| !status.success())
}
