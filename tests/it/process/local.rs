//! The local PostgreSQL: its first start, shutdown, and restart after a failure.

use std::{
    fs,
    os::unix::fs::{MetadataExt, chown},
    path::Path,
    time::Duration,
};

use holdfast::embedded::DataDir;
use nix::{
    sys::signal::{Signal, kill},
    unistd::{Pid, Uid},
};
use tokio::{
    process::Command,
    signal::unix::{SignalKind, signal},
    time::sleep,
};

use super::{run_expecting_failure, run_expecting_success};
use crate::support::{
    Client, Instance, await_with_timeout, build_holdfast_command, build_lock_path,
    create_shared_temp_dir, wait_until,
};

/// Shortens the 10 s for which the service retries a failed start of PostgreSQL.
pub const SHORT_RETRY_TIMEOUT: (&str, &str) = ("HOLDFAST_POSTGRES_RETRY_TIMEOUT", "3s");

pub fn build_serve_command(data_dir: &Path) -> Command {
    let mut command = build_holdfast_command();
    command.args(["serve", "--listen", "127.0.0.1:0", "--data-dir"]).arg(data_dir);
    command
}

pub fn build_admin_client(service: &Instance, data_dir: &Path) -> Client {
    service.with_token(fs::read_to_string(data_dir.join("admin-token")).unwrap().trim())
}

pub fn read_postgres_pid(data_dir: &Path) -> Option<Pid> {
    let text = fs::read_to_string(data_dir.join("postgres/postmaster.pid")).ok()?;
    Some(Pid::from_raw(text.lines().next()?.parse().ok()?))
}

pub async fn stop_service_and_postgres(mut service: Instance, data_dir: &Path) {
    assert!(service.stop(Signal::SIGTERM).await.success());
    wait_until("PostgreSQL has stopped", async || read_postgres_pid(data_dir).is_none()).await;
}

#[tokio::test]
async fn locks_survive_a_clean_shutdown_and_a_kill() {
    let temp_dir = create_shared_temp_dir();
    let data_dir = temp_dir.path();
    let service = Instance::spawn(&mut build_serve_command(data_dir)).await;
    assert_eq!(data_dir.join("admin-token").metadata().unwrap().mode() & 0o777, 0o600);
    let first_lock =
        build_admin_client(&service, data_dir).post_empty(&build_lock_path(1)).await.expect_ok();
    assert!(
        run_expecting_failure(&mut build_serve_command(data_dir))
            .await
            .contains("another holdfast is using")
    );
    stop_service_and_postgres(service, data_dir).await;

    let mut service = Instance::spawn(&mut build_serve_command(data_dir)).await;
    let second_lock =
        build_admin_client(&service, data_dir).post_empty(&build_lock_path(2)).await.expect_ok();
    service.stop(Signal::SIGKILL).await;
    let orphan_pid = read_postgres_pid(data_dir).unwrap();
    assert_eq!(DataDir::locate(Some(data_dir)).unwrap().read_service_url(), None);

    let service = Instance::spawn(&mut build_serve_command(data_dir)).await;
    assert_ne!(read_postgres_pid(data_dir), Some(orphan_pid));
    assert_eq!(
        build_admin_client(&service, data_dir).get(&build_lock_path(1)).await.expect_ok(),
        first_lock
    );
    assert_eq!(
        build_admin_client(&service, data_dir).get(&build_lock_path(2)).await.expect_ok(),
        second_lock
    );
    stop_service_and_postgres(service, data_dir).await;
}

#[tokio::test]
async fn sighup_stops_the_service_and_postgres() {
    // If the tests run under nohup, this handler stops the service from inheriting an ignored
    // SIGHUP.
    let _sighup_handler = signal(SignalKind::hangup()).unwrap();
    let temp_dir = create_shared_temp_dir();
    let data_dir = temp_dir.path();
    let mut service = Instance::spawn(&mut build_serve_command(data_dir)).await;
    assert!(service.stop(Signal::SIGHUP).await.success());
    wait_until("PostgreSQL has stopped", async || read_postgres_pid(data_dir).is_none()).await;
}

#[tokio::test]
async fn sighup_is_ignored_under_nohup() {
    let temp_dir = create_shared_temp_dir();
    let data_dir = temp_dir.path();
    let serve_command = build_serve_command(data_dir).into_std();
    let mut nohup = Command::new("nohup");
    nohup.arg(serve_command.get_program()).args(serve_command.get_args()).kill_on_drop(true);
    nohup
        .env_clear()
        .envs(serve_command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let service = Instance::spawn(&mut nohup).await;

    service.send_signal(Signal::SIGHUP);
    sleep(Duration::from_secs(1)).await;
    build_admin_client(&service, data_dir).post_empty(&build_lock_path(1)).await.expect_ok();
    stop_service_and_postgres(service, data_dir).await;
}

#[tokio::test]
async fn killed_postgres_is_restarted_and_a_failed_restart_stops_the_service() {
    let temp_dir = create_shared_temp_dir();
    let data_dir = temp_dir.path();
    let mut service =
        Instance::spawn(build_serve_command(data_dir).envs([SHORT_RETRY_TIMEOUT])).await;
    let client = build_admin_client(&service, data_dir);
    let lock = client.post_empty(&build_lock_path(1)).await.expect_ok();

    let killed_pid = read_postgres_pid(data_dir);
    kill(killed_pid.unwrap(), Signal::SIGKILL).unwrap();
    wait_until("the restarted PostgreSQL returns the lock", async || {
        read_postgres_pid(data_dir) != killed_pid
            && client.get(&build_lock_path(1)).await.body == lock
    })
    .await;

    fs::write(data_dir.join("postgres/postgresql.auto.conf"), "nonsense = 1").unwrap();
    kill(read_postgres_pid(data_dir).unwrap(), Signal::SIGKILL).unwrap();
    assert!(!service.wait_for_exit().await.success());
    assert!(service.read_log().contains("cannot start PostgreSQL"));
}

#[tokio::test]
async fn shutdown_stops_a_postgres_that_is_still_in_recovery() {
    let temp_dir = create_shared_temp_dir();
    let data_dir = temp_dir.path();
    let service = Instance::spawn(&mut build_serve_command(data_dir)).await;
    // A standby with `hot_standby = off` stays in recovery and never becomes ready.
    fs::write(data_dir.join("postgres/standby.signal"), "").unwrap();
    fs::write(data_dir.join("postgres/postgresql.auto.conf"), "hot_standby = off").unwrap();
    let is_recovering = async || {
        fs::read_to_string(data_dir.join("postgres/postmaster.pid"))
            .is_ok_and(|contents| contents.contains("standby"))
    };

    kill(read_postgres_pid(data_dir).unwrap(), Signal::SIGKILL).unwrap();
    wait_until("PostgreSQL has restarted in recovery", is_recovering).await;
    stop_service_and_postgres(service, data_dir).await;

    let mut starting_service = build_serve_command(data_dir).spawn().unwrap();
    wait_until("PostgreSQL has started in recovery", is_recovering).await;
    kill(Pid::from_raw(starting_service.id().unwrap() as i32), Signal::SIGTERM).unwrap();
    assert!(await_with_timeout(starting_service.wait()).await.unwrap().success());
    wait_until("PostgreSQL has stopped", async || read_postgres_pid(data_dir).is_none()).await;
}

#[tokio::test]
async fn start_succeeds_after_an_interrupted_initdb() {
    let temp_dir = create_shared_temp_dir();
    let data_dir = temp_dir.path();
    let mut interrupted_service = build_serve_command(data_dir).spawn().unwrap();
    let staging_pattern = format!("{}/initdb-*/PG_VERSION", data_dir.display());
    wait_until("initdb is running", async || glob::glob(&staging_pattern).unwrap().count() > 0)
        .await;
    interrupted_service.kill().await.unwrap();

    let service = Instance::spawn(&mut build_serve_command(data_dir)).await;
    build_admin_client(&service, data_dir).post_empty(&build_lock_path(1)).await.expect_ok();
    stop_service_and_postgres(service, data_dir).await;
}

#[tokio::test]
#[ignore = "needs curl"]
async fn banner_curl_command_works_with_a_long_data_dir_path_that_needs_quoting() {
    let temp_dir = create_shared_temp_dir();
    let data_dir = temp_dir.path().join("it's a \"long\", odd $name ".repeat(5));
    let service = Instance::spawn(&mut build_serve_command(&data_dir)).await;
    let curl_command = service.banner.lines().find(|line| line.trim().starts_with("curl")).unwrap();
    let reply = run_expecting_success(Command::new("sh").args(["-c", curl_command])).await;
    assert!(reply.contains(r#""lockedBy":"admin""#), "{reply}");
    stop_service_and_postgres(service, &data_dir).await;
}

#[tokio::test]
async fn tokens_can_be_created_whether_or_not_the_service_is_running() {
    let temp_dir = create_shared_temp_dir();
    let data_dir = temp_dir.path();
    let create_token = async |name: &str| {
        let mut command = build_holdfast_command();
        run_expecting_success(
            command.args(["token", "create", name, "viewer", "--data-dir"]).arg(data_dir),
        )
        .await
    };
    let offline_token = create_token("before").await;
    let service = Instance::spawn(&mut build_serve_command(data_dir)).await;
    let online_token = create_token("during").await;
    assert_eq!(
        service.with_token(offline_token.trim()).get("/v1/me").await.expect_ok()["name"],
        "before"
    );
    assert_eq!(
        service.with_token(online_token.trim()).get("/v1/me").await.expect_ok()["name"],
        "during"
    );
    stop_service_and_postgres(service, data_dir).await;
}

#[tokio::test]
async fn unprivileged_user_needs_only_a_home_directory() {
    const NOBODY: u32 = 65534;
    let home = create_shared_temp_dir();
    // The binary is copied, because other users may have no access to the build directory.
    let binary = home.path().join("holdfast");
    run_expecting_success(Command::new("cp").arg(env!("CARGO_BIN_EXE_holdfast")).arg(&binary))
        .await;
    let mut command = Command::new(binary);
    let default_command = build_holdfast_command();
    command
        .env_clear()
        .envs(default_command.as_std().get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.args(["serve", "--listen", "127.0.0.1:0"]).env("HOME", home.path()).kill_on_drop(true);
    if Uid::effective().is_root() {
        chown(home.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        command.uid(NOBODY).gid(NOBODY).current_dir("/");
    }

    let service = Instance::spawn(&mut command).await;
    let (_, token_file) = service.banner.split_once("admin token:  in ").unwrap();
    let data_dir = Path::new(token_file.lines().next().unwrap()).parent().unwrap().to_owned();
    assert!(data_dir.starts_with(home.path()));
    build_admin_client(&service, &data_dir).post_empty(&build_lock_path(1)).await.expect_ok();
    stop_service_and_postgres(service, &data_dir).await;
}
