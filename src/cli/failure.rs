//! The exit codes, and the error type that carries one.

use std::process::ExitCode;

/// Why a command failed. The discriminant is the exit code.
///
/// Codes 69 to 77 are in the range of `sysexits.h`, so that they do not collide with the small
/// codes that commands under `holdfast run` usually return. 126 and 127 are the shell's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FailureKind {
    BadInput = 2,
    ServiceUnavailable = 69,
    HeldByAnother = 75,
    NotHeld = 76,
    Denied = 77,
    CannotExecute = 126,
    CommandNotFound = 127,
}

pub const EXIT_CODES_HELP: &str = "Exit codes:\n   \
    2  invalid arguments or ids\n  \
    69  the service is unreachable or unavailable\n  \
    75  another holder has the lock\n  \
    76  the lock is not held, or was lost\n  \
    77  the token is missing, unknown or not authorized";

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Failure {
    kind: FailureKind,
    message: String,
}

impl FailureKind {
    /// Creates an error that makes the process exit with this kind's code.
    pub fn with_message(self, message: impl ToString) -> anyhow::Error {
        Failure { kind: self, message: message.to_string() }.into()
    }

    /// Returns `None` if `error` was not created by `with_message`.
    pub fn from_error(error: &anyhow::Error) -> Option<Self> {
        error.downcast_ref().map(|failure: &Failure| failure.kind)
    }

    /// Fails unless `reasons` is empty. The message has the first reason and a count of the others.
    pub fn fail_if_any(self, mut reasons: impl Iterator<Item = String>) -> anyhow::Result<()> {
        let Some(first_reason) = reasons.next() else { return Ok(()) };
        Err(self.with_message(match reasons.count() {
            0 => first_reason,
            other_count => format!("{first_reason} (and {other_count} more)"),
        }))
    }
}

impl From<FailureKind> for ExitCode {
    fn from(kind: FailureKind) -> Self {
        Self::from(kind as u8)
    }
}

/// Whether the service was unreachable or unavailable, so that a retry may succeed.
pub fn is_outage(error: &anyhow::Error) -> bool {
    FailureKind::from_error(error) == Some(FailureKind::ServiceUnavailable)
}
