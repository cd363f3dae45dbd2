//! Stops the processes and removes the lock files that remain after PostgreSQL or holdfast crashed.
//!
//! The lock files are not trusted: after a power failure they may be empty, or contain a process id
//! that has been reused. The processes are found in the system's process list instead.

use std::{fs, io, path::Path};

use anyhow::Context;
use nix::{
    errno::Errno,
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use sysinfo::{Process, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use super::cluster;

/// Signals the PostgreSQL processes that use `cluster_dir` to stop, and returns their ids. It does
/// not wait for them to exit.
pub fn signal_stale_processes(cluster_dir: &Path) -> anyhow::Result<Vec<Pid>> {
    let cluster_name = cluster::get_cluster_name(cluster_dir)?;
    let system = list_processes()?;
    let stale_processes = Vec::from_iter(
        system.processes().values().filter(|process| is_in_cluster(process, &cluster_name)),
    );

    // A postmaster stops its own backends. An orphaned backend is signalled directly, because it
    // may never detect that its postmaster has exited.
    let has_postmaster = |process: &Process| {
        stale_processes.iter().any(|candidate| Some(candidate.pid()) == process.parent())
    };
    for process in stale_processes.iter().filter(|process| !has_postmaster(process)) {
        let is_backend = get_backend_title(process).is_some();
        send_signal(process, if is_backend { Signal::SIGQUIT } else { Signal::SIGINT })?;
    }
    Ok(stale_processes.into_iter().map(get_pid).collect())
}

/// Signals each `initdb` that is creating a cluster in `data_dir` to stop after its current step,
/// and returns their ids. It does not wait for them to exit.
pub fn signal_initdb_processes(data_dir: &Path) -> anyhow::Result<Vec<Pid>> {
    let system = list_processes()?;
    let initdb_processes = system.processes_by_exact_name("initdb".as_ref()).filter(|process| {
        process.cmd().last().is_some_and(|argument| Path::new(argument).starts_with(data_dir))
    });
    initdb_processes
        .map(|process| send_signal(process, Signal::SIGTERM).map(|()| get_pid(process)))
        .collect()
}

fn list_processes() -> anyhow::Result<System> {
    let mut system = System::new().context("cannot list the running processes")?;
    let details = ProcessRefreshKind::nothing().without_tasks();
    let details = details.with_cwd(UpdateKind::Always).with_cmd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
    Ok(system)
}

/// A process that has already exited is not an error.
fn send_signal(process: &Process, signal: Signal) -> anyhow::Result<()> {
    let pid = get_pid(process);
    match kill(pid, signal) {
        Ok(()) | Err(Errno::ESRCH) => Ok(()),
        Err(error) => Err(error).context(format!("cannot stop the old PostgreSQL process {pid}")),
    }
}

/// Call this only when `signal_stale_processes` finds no process. If it has missed one, PostgreSQL
/// still refuses to start, because it detects that the cluster's shared memory is in use.
pub fn remove_lock_files(cluster_dir: &Path, socket_dir: &Path) -> anyhow::Result<()> {
    let socket_lock_path = cluster::get_socket_path(socket_dir).with_added_extension("lock");
    for path in [cluster::get_pid_file_path(cluster_dir), socket_lock_path] {
        if let Err(error) = fs::remove_file(&path)
            && error.kind() != io::ErrorKind::NotFound
        {
            return Err(error).with_context(|| format!("cannot remove {}", path.display()));
        }
    }
    Ok(())
}

/// The working directory of every PostgreSQL process is its cluster directory. In a container, root
/// may be unable to read that for another user's process. It can still read the postmaster's `-D`
/// argument, and a backend's title, which starts with the cluster name.
fn is_in_cluster(process: &Process, cluster_name: &str) -> bool {
    if !matches!(process.name().to_str(), Some("postgres" | "postmaster")) {
        return false;
    }
    let get_dir_argument =
        || process.cmd().iter().skip_while(|argument| *argument != "-D").nth(1).map(Path::new);
    match process.cwd().or_else(get_dir_argument) {
        Some(dir) => cluster::get_cluster_name(dir).is_ok_and(|name| name == cluster_name),
        None => get_backend_title(process)
            .is_some_and(|title| title.split(':').next() == Some(cluster_name)),
    }
}

/// Returns `None` for a postmaster, which does not change its process title.
fn get_backend_title(process: &Process) -> Option<&str> {
    process.cmd().first()?.to_str()?.strip_prefix("postgres: ")
}

fn get_pid(process: &Process) -> Pid {
    Pid::from_raw(process.pid().as_u32() as i32)
}
