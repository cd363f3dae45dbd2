//! The local PostgreSQL starts despite the processes and files that remain after a crash.

use std::{fs, os::unix::net::UnixListener, path::Path};

use holdfast::embedded::{Binaries, DataDir};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use sqlx::{Connection, PgConnection};
use tokio::process::Command;

use super::{
    local::{
        SHORT_RETRY_TIMEOUT, build_admin_client, build_serve_command, read_postgres_pid,
        stop_service_and_postgres,
    },
    run_expecting_failure,
};
use crate::support::{Instance, build_lock_path, create_shared_temp_dir, wait_until};

const LOCK_FILES: [&str; 2] = ["postgres/postmaster.pid", "postgres/.s.PGSQL.5432.lock"];

/// Stops both processes without a clean shutdown, so that the next start runs crash recovery.
async fn simulate_crash(mut service: Instance, data_dir: &Path) {
    service.stop(Signal::SIGKILL).await;
    kill(read_postgres_pid(data_dir).unwrap(), Signal::SIGQUIT).unwrap();
    wait_until("PostgreSQL has stopped", async || read_postgres_pid(data_dir).is_none()).await;
}

/// PostgreSQL ignores a lock file whose process belongs to another user, so a process that
/// simulates a reused process id must run as PostgreSQL's user.
fn build_command_as_postgres_user(program: &str) -> Command {
    let bin_dir = std::env::var_os("HOLDFAST_POSTGRES_BIN");
    let binaries = Binaries::find(bin_dir.as_deref().map(Path::new), None).unwrap();
    let mut command = Command::from(binaries.build_command(program));
    command.kill_on_drop(true);
    command
}

fn write_lock_files(data_dir: &Path, content: &str) {
    for name in LOCK_FILES {
        fs::write(data_dir.join(name), content).unwrap();
    }
}

#[tokio::test]
async fn start_succeeds_with_stale_or_corrupt_files() {
    let temp_dir = create_shared_temp_dir();
    let data_dir = temp_dir.path();
    let mut service = Instance::spawn(&mut build_serve_command(data_dir)).await;
    let token = build_admin_client(&service, data_dir).token.unwrap();
    let lock = service.with_token(&token).post_empty(&build_lock_path(1)).await.expect_ok();
    let mut unrelated_process = build_command_as_postgres_user("/bin/sleep");
    let mut unrelated_process =
        unrelated_process.arg("300").current_dir(data_dir.join("postgres")).spawn().unwrap();
    let original_content = fs::read_to_string(data_dir.join(LOCK_FILES[0])).unwrap();
    let reused_pid_content = format!(
        "{}\n{}",
        unrelated_process.id().unwrap(),
        original_content.split_once('\n').unwrap().1
    );

    for content in [
        &reused_pid_content,
        &reused_pid_content[..reused_pid_content.len() / 2],
        "",
        &"\0".repeat(original_content.len()),
    ] {
        simulate_crash(service, data_dir).await;
        write_lock_files(data_dir, content);
        drop(UnixListener::bind(data_dir.join("postgres/.s.PGSQL.5432")).unwrap());
        fs::write(data_dir.join("admin-token"), "").unwrap();
        let located_dir = DataDir::locate(Some(data_dir)).unwrap();
        assert_eq!(located_dir.read_service_url(), None);

        service = Instance::spawn(&mut build_serve_command(data_dir)).await;
        assert_eq!(service.with_token(&token).get(&build_lock_path(1)).await.expect_ok(), lock);
        assert_eq!(located_dir.read_service_url().unwrap(), service.url);
        assert!(service.banner.contains("holdfast token create"), "{}", service.banner);
    }
    assert!(unrelated_process.try_wait().unwrap().is_none());
    stop_service_and_postgres(service, data_dir).await;
}

#[tokio::test]
async fn lock_files_that_refer_to_another_postgres_do_not_affect_it() {
    let (temp_dir, other_temp_dir) = (create_shared_temp_dir(), create_shared_temp_dir());
    let (data_dir, other_dir) = (temp_dir.path(), other_temp_dir.path());
    simulate_crash(Instance::spawn(&mut build_serve_command(data_dir)).await, data_dir).await;
    let other_service = Instance::spawn(&mut build_serve_command(other_dir)).await;
    // This file refers to a process, a socket and a shared memory segment that are all in use.
    let other_pid_file = fs::read_to_string(other_dir.join(LOCK_FILES[0])).unwrap();
    write_lock_files(data_dir, &other_pid_file);

    let service = Instance::spawn(&mut build_serve_command(data_dir)).await;
    build_admin_client(&service, data_dir).post_empty(&build_lock_path(1)).await.expect_ok();
    assert_eq!(fs::read_to_string(other_dir.join(LOCK_FILES[0])).unwrap(), other_pid_file);
    stop_service_and_postgres(service, data_dir).await;
    stop_service_and_postgres(other_service, other_dir).await;
}

#[tokio::test]
async fn orphaned_postgres_is_stopped_even_if_its_lock_files_are_corrupt() {
    let temp_dir = create_shared_temp_dir();
    let data_dir = temp_dir.path();
    let mut service = Instance::spawn(&mut build_serve_command(data_dir)).await;
    let mut connection = open_connection(data_dir).await;
    service.stop(Signal::SIGKILL).await;
    write_lock_files(data_dir, "");

    let service = Instance::spawn(&mut build_serve_command(data_dir)).await;
    assert!(connection.ping().await.is_err());
    stop_service_and_postgres(service, data_dir).await;
}

#[tokio::test]
async fn start_fails_while_a_backend_of_the_previous_server_is_running() {
    let temp_dir = create_shared_temp_dir();
    let data_dir = temp_dir.path();
    let mut service = Instance::spawn(&mut build_serve_command(data_dir)).await;
    let (mut busy_connection, mut observer) =
        (open_connection(data_dir).await, open_connection(data_dir).await);
    // A backend in a busy loop does not detect that its postmaster has exited.
    let busy_loop_sql = "SET statement_timeout = '60s'; DO 'BEGIN LOOP END LOOP; END'";
    let busy_query =
        tokio::spawn(
            async move { sqlx::raw_sql(busy_loop_sql).execute(&mut busy_connection).await },
        );
    let backend_pid_sql = "SELECT pid FROM pg_stat_activity WHERE query LIKE 'SET%LOOP%'";
    let mut backend_pid = None;
    wait_until("the backend is busy", async || {
        backend_pid =
            sqlx::query_scalar(backend_pid_sql).fetch_optional(&mut observer).await.unwrap();
        backend_pid.is_some()
    })
    .await;
    let backend_pid = Pid::from_raw(backend_pid.unwrap());
    kill(backend_pid, Signal::SIGSTOP).unwrap();
    service.stop(Signal::SIGKILL).await;
    kill(read_postgres_pid(data_dir).unwrap(), Signal::SIGKILL).unwrap();

    let stderr =
        run_expecting_failure(build_serve_command(data_dir).envs([SHORT_RETRY_TIMEOUT])).await;
    kill(backend_pid, Signal::SIGCONT).unwrap();
    assert!(stderr.contains(&backend_pid.to_string()), "{stderr}");

    let service = Instance::spawn(&mut build_serve_command(data_dir)).await;
    assert!(busy_query.await.unwrap().is_err());
    stop_service_and_postgres(service, data_dir).await;
}

async fn open_connection(data_dir: &Path) -> PgConnection {
    let options = DataDir::locate(Some(data_dir)).unwrap().read_connect_options().unwrap();
    PgConnection::connect_with(&options).await.unwrap()
}
