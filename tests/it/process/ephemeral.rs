//! `holdfast serve --ephemeral`: its output, its isolation from real data, and its cleanup.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Stdio,
};

use futures_util::future::join_all;
use nix::{
    sys::signal::{Signal, kill, killpg},
    unistd::Pid,
};
use serde_json::{Value, json};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
};

use super::{local::read_postgres_pid, run_expecting_failure};
use crate::{
    cli::fixture::{BAD_INPUT, is_running, run_to_completion},
    support::*,
};

struct EphemeralService {
    child: Child,
    stdout: Lines<BufReader<ChildStdout>>,
    url: String,
    admin: Client,
}

impl EphemeralService {
    async fn start(command: &mut Command) -> Self {
        Self::wait_until_ready(command.spawn().unwrap()).await
    }

    async fn wait_until_ready(mut child: Child) -> Self {
        let mut stdout = BufReader::new(child.stdout.take().unwrap()).lines();
        let line = await_with_timeout(stdout.next_line()).await.unwrap();
        let fields: Value = serde_json::from_str(&line.expect("the service should start")).unwrap();
        let (url, token) = (fields["url"].as_str().unwrap(), fields["token"].as_str().unwrap());
        assert_eq!(fields, json!({"url": url, "token": token}));
        Self { child, stdout, url: url.into(), admin: Client::new(url, Some(token)) }
    }

    async fn stop(mut self) {
        kill(get_pid(&self.child), Signal::SIGTERM).unwrap();
        assert!(await_with_timeout(self.child.wait()).await.unwrap().success());
        assert_eq!(self.stdout.next_line().await.unwrap(), None);
    }
}

fn build_command(temp_dir: &Path) -> Command {
    let mut command = build_holdfast_command();
    command.args(["serve", "--ephemeral"]).env("TMPDIR", temp_dir).stdout(Stdio::piped());
    command
}

/// Builds a shell that runs `script` with the service's command line as `"$@"`.
fn build_parent_command(temp_dir: &Path, script: &str) -> Command {
    let service = build_command(temp_dir).into_std();
    let mut shell = Command::new("sh");
    shell.args(["-c", script, "sh"]).arg(service.get_program()).args(service.get_args());
    shell.env_clear().envs(service.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.stdout(Stdio::piped()).kill_on_drop(true);
    shell
}

fn get_pid(child: &Child) -> Pid {
    Pid::from_raw(child.id().unwrap() as i32)
}

fn list_entries(dir: &Path) -> Vec<PathBuf> {
    dir.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// Returns the watchdogs, postmasters and `initdb` processes that use a directory in `temp_dir`.
fn find_processes(temp_dir: &Path) -> Vec<Pid> {
    let mut system = System::new().unwrap();
    let details = ProcessRefreshKind::nothing().without_tasks().with_cmd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
    let processes = system.processes().values().filter(|process| {
        process.cmd().iter().any(|argument| Path::new(argument).starts_with(temp_dir))
    });
    processes.map(|process| Pid::from_raw(process.pid().as_u32() as i32)).collect()
}

fn assert_cleaned_up(temp_dir: &Path) {
    assert_eq!((list_entries(temp_dir), find_processes(temp_dir)), (vec![], vec![]));
}

async fn wait_until_cleaned_up(temp_dir: &Path) {
    wait_until("the directory and its processes are gone", async || {
        find_processes(temp_dir).is_empty() && list_entries(temp_dir).is_empty()
    })
    .await;
}

#[tokio::test]
async fn concurrent_services_are_ready_and_isolated_and_clean_up_on_exit() {
    let temp_dir = create_shared_temp_dir();
    let services = join_all((0..3).map(async |_| {
        let service = EphemeralService::start(&mut build_command(temp_dir.path())).await;
        service.admin.get("/readyz").await.expect_ok();
        service
    }))
    .await;
    assert_eq!(list_entries(temp_dir.path()).len(), 3);

    for (index, service) in services.into_iter().enumerate() {
        assert!(service.url.starts_with("http://127.0.0.1:"), "{}", service.url);
        service.admin.acquire(1, &format!("onBehalfOf=user{index}")).await.expect_ok();
        // The admin token is not stored, so it has no id by which to revoke it.
        assert_eq!(service.admin.get("/v1/admin/tokens").await.expect_data(), json!([]));
        service.stop().await;
    }
    assert_cleaned_up(temp_dir.path());
}

#[tokio::test]
async fn environment_of_a_permanent_service_is_ignored() {
    let (temp_dir, data_dir) = (create_shared_temp_dir(), create_shared_temp_dir());
    let database = TestDatabase::new().await;
    let mut command = build_command(temp_dir.path());
    command.env("DATABASE_URL", database.url()).env("HOLDFAST_DATA_DIR", data_dir.path());
    command.env("HOLDFAST_LISTEN", "invalid").env("HOLDFAST_ADMIN_TOKEN", ADMIN_TOKEN);
    let service = EphemeralService::start(&mut command).await;

    service.admin.acquire(1, "").await.expect_ok();
    assert_eq!(Client::new(&service.url, Some(ADMIN_TOKEN)).get("/v1/me").await.status, 401);
    service.stop().await;
    let schema_count_sql = "SELECT count(*) FROM pg_namespace WHERE nspname = 'holdfast'";
    assert_eq!(database.query_i64(schema_count_sql).await, 0);
    assert_cleaned_up(data_dir.path());
}

#[tokio::test]
async fn listen_flag_applies_and_data_dir_flag_is_a_usage_error() {
    let temp_dir = create_shared_temp_dir();
    run_to_completion(build_command(temp_dir.path()).arg("--data-dir").arg(temp_dir.path()))
        .await
        .expect_exit_code(BAD_INPUT)
        .expect_stderr("--data-dir");

    let address = format!("127.0.0.1:{}", find_free_port());
    let service =
        EphemeralService::start(build_command(temp_dir.path()).args(["--listen", &address])).await;
    assert_eq!(service.url, format!("http://{address}"));
    service.stop().await;
}

#[tokio::test]
async fn service_starts_with_a_private_tmpdir() {
    let temp_dir = create_shared_temp_dir();
    fs::set_permissions(temp_dir.path(), Permissions::from_mode(0o700)).unwrap();
    let service = EphemeralService::start(&mut build_command(temp_dir.path())).await;
    service.admin.acquire(1, "").await.expect_ok();
    service.stop().await;
}

#[tokio::test]
async fn service_cleans_up_when_its_parent_is_killed() {
    let temp_dir = create_shared_temp_dir();
    let mut parent = build_parent_command(temp_dir.path(), r#""$@" & wait"#);
    let mut service = EphemeralService::start(&mut parent).await;

    service.child.kill().await.unwrap();
    assert_eq!(await_with_timeout(service.stdout.next_line()).await.unwrap(), None);
    assert_cleaned_up(temp_dir.path());
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn service_exits_if_its_parent_exited_before_it_started() {
    let temp_dir = create_shared_temp_dir();
    // `setsid` ensures that the adoptive parent is in another session.
    let script = r#"setsid sh -c '(sleep 0.5; exec "$@") &' sh "$@""#;
    let output = await_with_timeout(build_parent_command(temp_dir.path(), script).output()).await;
    let stderr = String::from_utf8(output.unwrap().stderr).unwrap();
    assert!(stderr.contains("the parent process has exited"), "{stderr}");
    assert_cleaned_up(temp_dir.path());
}

#[tokio::test]
async fn service_outlives_the_thread_that_spawned_it() {
    let temp_dir = create_shared_temp_dir();
    let (mut command, runtime) =
        (build_command(temp_dir.path()), tokio::runtime::Handle::current());
    let spawning_thread = std::thread::spawn(move || {
        runtime.block_on(async { EphemeralService::start(&mut command).await })
    });
    wait_until("the spawning thread has ended", async || spawning_thread.is_finished()).await;
    let service = spawning_thread.join().unwrap();

    tokio::time::sleep(std::time::Duration::from_millis(500)).await;
    service.admin.acquire(1, "").await.expect_ok();
    service.stop().await;
}

#[tokio::test]
async fn watchdog_cleans_up_when_the_process_group_is_killed() {
    let temp_dir = create_shared_temp_dir();
    let service = EphemeralService::start(build_command(temp_dir.path()).process_group(0)).await;
    assert_eq!(find_processes(temp_dir.path()).len(), 2);

    killpg(get_pid(&service.child), Signal::SIGKILL).unwrap();
    wait_until_cleaned_up(temp_dir.path()).await;
}

#[tokio::test]
async fn next_service_cleans_up_when_the_watchdog_is_killed_too() {
    let temp_dir = create_shared_temp_dir();
    let mut killed_service = EphemeralService::start(&mut build_command(temp_dir.path())).await;
    let postgres_pid = read_postgres_pid(&list_entries(temp_dir.path())[0]).unwrap();
    let watchdog_pid = find_processes(temp_dir.path()).into_iter().find(|pid| *pid != postgres_pid);
    kill(watchdog_pid.unwrap(), Signal::SIGKILL).unwrap();
    killed_service.child.kill().await.unwrap();
    assert!(is_running(postgres_pid));
    let permanent_dir = temp_dir.path().join("holdfast-ephemeral-permanent");
    fs::create_dir(&permanent_dir).unwrap();
    fs::write(permanent_dir.join("holdfast.lock"), "").unwrap();

    EphemeralService::start(&mut build_command(temp_dir.path())).await.stop().await;
    assert!(!is_running(postgres_pid));
    assert_eq!(list_entries(temp_dir.path()), [permanent_dir]);
}

#[tokio::test]
async fn interrupted_startup_cleans_up() {
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let temp_dir = create_shared_temp_dir();
        let child = build_command(temp_dir.path()).spawn().unwrap();
        let pattern = format!("{}/*/*/PG_VERSION", temp_dir.path().display());
        wait_until("initdb has started", async || glob::glob(&pattern).unwrap().count() > 0).await;

        kill(get_pid(&child), signal).unwrap();
        wait_until_cleaned_up(temp_dir.path()).await;
    }
}

#[tokio::test]
async fn failed_startup_cleans_up() {
    let temp_dir = create_shared_temp_dir();
    let mut command = build_command(temp_dir.path());
    let stderr = run_expecting_failure(command.env("HOLDFAST_POSTGRES_BIN", "/nonexistent")).await;
    assert!(stderr.contains("cannot find PostgreSQL"), "{stderr}");
    assert_cleaned_up(temp_dir.path());

    let mut child = build_command(temp_dir.path()).spawn().unwrap();
    drop(child.stdout.take());
    assert_eq!(await_with_timeout(child.wait()).await.unwrap().code(), Some(1));
    assert_cleaned_up(temp_dir.path());
}
