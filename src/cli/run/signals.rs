//! Catches the signals that `holdfast run` forwards to its command.

use nix::sys::signal::{
    SigSet,
    Signal::{self, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2},
};
use serde::{Deserialize, Serialize};
use signal_hook::iterator::{Handle, SignalsInfo, exfiltrator::WithOrigin};
use tokio::sync::mpsc;

/// The forwarded signals that also cancel the wait for locks.
pub const INTERRUPT_SIGNALS: [Signal; 2] = [SIGINT, SIGTERM];
/// The forwarded signals that are caught only once the locks are acquired.
pub const OTHER_SIGNALS: [Signal; 4] = [SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2];

#[derive(Serialize, Deserialize)]
pub struct CaughtSignal {
    pub number: i32,
    /// A key such as Ctrl-C generated the signal, so the whole process group received it.
    pub is_from_terminal: bool,
    /// This process started with the signal ignored, for example under `nohup`. The signal affects
    /// the command only if that has installed its own handler.
    pub is_ignored: bool,
}

pub struct SignalReceiver {
    handle: Handle,
    receiver: mpsc::UnboundedReceiver<CaughtSignal>,
    has_received_sigint: bool,
}

impl SignalReceiver {
    /// Starts catching `INTERRUPT_SIGNALS`.
    pub fn catch_interrupt_signals() -> std::io::Result<Self> {
        let ignored_mask = read_ignored_signal_mask();
        let mut signals =
            SignalsInfo::<WithOrigin>::new(INTERRUPT_SIGNALS.map(|signal| signal as i32))?;
        let (handle, (sender, receiver)) = (signals.handle(), mpsc::unbounded_channel());
        std::thread::spawn(move || {
            // The parent process may have blocked these signals. Unblocking them in one thread is
            // enough for their delivery.
            let handled = INTERRUPT_SIGNALS.into_iter().chain(OTHER_SIGNALS).chain([SIGCHLD]);
            let _ = SigSet::from_iter(handled).thread_unblock();
            for origin in &mut signals {
                let number = origin.signal;
                let is_keyboard_signal = matches!(Signal::try_from(number), Ok(SIGINT | SIGQUIT));
                let _ = sender.send(CaughtSignal {
                    number,
                    is_from_terminal: is_keyboard_signal && origin.process.is_none(),
                    is_ignored: ignored_mask & (1 << (number - 1)) != 0,
                });
            }
        });
        Ok(Self { handle, receiver, has_received_sigint: false })
    }

    /// Starts catching `OTHER_SIGNALS` too.
    pub fn catch_other_signals(&self) -> std::io::Result<()> {
        OTHER_SIGNALS.into_iter().try_for_each(|signal| self.handle.add_signal(signal as i32))
    }

    pub async fn receive_signal(&mut self) -> CaughtSignal {
        let signal = self.receiver.recv().await.expect("the sending thread never exits");
        self.has_received_sigint |= signal.number == SIGINT as i32;
        signal
    }

    pub async fn receive_unignored_signal(&mut self) -> CaughtSignal {
        loop {
            let signal = self.receive_signal().await;
            if !signal.is_ignored {
                return signal;
            }
        }
    }

    /// Terminates this process with SIGINT if it received one and `exit_code` is 130. On Ctrl-C, a
    /// shell breaks out of a loop only if the signal killed its child; exit code 130 is not enough.
    pub fn reraise_sigint(&self, exit_code: u8) {
        if self.has_received_sigint && exit_code == to_exit_code(SIGINT as i32) {
            let _ = signal_hook::low_level::emulate_default_handler(SIGINT as i32);
        }
    }
}

/// Returns a mask in which bit `N - 1` is set if signal `N` is ignored. Outside Linux it returns 0,
/// because reading a signal's disposition there needs `unsafe`.
fn read_ignored_signal_mask() -> u128 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0)
}

/// Returns the exit code that a shell reports for a process that this signal killed.
pub fn to_exit_code(signal_number: i32) -> u8 {
    128 + signal_number as u8
}
