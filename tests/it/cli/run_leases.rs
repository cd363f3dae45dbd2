//! `holdfast run`: the command never outlives its lease.

use std::time::{Duration, UNIX_EPOCH};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use tempfile::NamedTempFile;

use super::fixture::{CliProcess, NOT_HELD, User, WAIT_FOR_EOF_SCRIPT, is_running};
use crate::support::{TestDatabase, start_service, wait_until};

const LEASE_EXPIRY_MILLIS_SQL: &str =
    "SELECT (extract(epoch FROM min(expires_at)) * 1000)::bigint FROM holdfast.feature_lock";

/// A `holdfast run` whose command survives SIGTERM. The command's child appends to `heartbeat_file`
/// every 50 ms, for about 100 s at most.
struct TermResistantRun {
    run: CliProcess,
    pids: Vec<Pid>,
    heartbeat_file: NamedTempFile,
}

impl TermResistantRun {
    async fn start(user: &User, flags: &str) -> Self {
        let heartbeat_file = NamedTempFile::new().unwrap();
        let heartbeat_path = heartbeat_file.path().display();
        let script = format!(
            "trap '' TERM; (for _ in $(seq 2000); do echo >> {heartbeat_path}; sleep 0.05; done) & \
             trap 'echo received SIGTERM' TERM; echo ready $$ $!; wait; wait"
        );
        let run = user.spawn_run(flags, &script).await;
        Self { pids: run.parse_ready_pids(), run, heartbeat_file }
    }

    async fn wait_until_stopped(&self) {
        let have_exited = async || !self.pids.iter().copied().any(is_running);
        wait_until("the command and its child have exited", have_exited).await;
    }

    async fn assert_stops_before_lease_expires(&self, database: &TestDatabase) {
        self.wait_until_stopped().await;
        let last_heartbeat = self.heartbeat_file.as_file().metadata().unwrap().modified().unwrap();
        let lease_expiry =
            Duration::from_millis(database.query_i64(LEASE_EXPIRY_MILLIS_SQL).await as u64);
        assert!(last_heartbeat < UNIX_EPOCH + lease_expiry);
        assert!(
            self.run.read_stdout().contains("received SIGTERM"),
            "SIGTERM must precede SIGKILL"
        );
    }
}

#[tokio::test]
async fn force_release_stops_the_command_and_its_children() {
    let (_database, instance) = start_service().await;
    let admin = User::admin(&instance);
    let resistant = TermResistantRun::start(&admin, "-F a,b --ttl 6s --grace 1s").await;
    admin.run_successfully("feature unlock --force a").await;
    resistant.wait_until_stopped().await;
    let output = resistant.run.wait_for_exit().await;
    output
        .expect_exit_code(NOT_HELD)
        .expect_stderr("a feature lock was lost")
        .expect_stderr("feature a");
    assert_eq!(admin.run_command("feature status b").await.parse_rows(2), ["b free"]);
}

#[tokio::test]
async fn command_stops_before_the_lease_expires_if_the_service_is_unresponsive() {
    let (database, instance) = start_service().await;
    let resistant = TermResistantRun::start(&User::admin(&instance), "-F a --ttl 8s").await;
    instance.send_signal(Signal::SIGSTOP);
    resistant.assert_stops_before_lease_expires(&database).await;
    instance.send_signal(Signal::SIGCONT);
    let output = resistant.run.wait_for_exit().await;
    output.expect_exit_code(NOT_HELD).expect_stderr("not refreshed in time");
}

#[tokio::test]
async fn command_stops_before_the_lease_expires_if_holdfast_run_is_suspended() {
    let (database, instance) = start_service().await;
    let resistant = TermResistantRun::start(&User::admin(&instance), "-F a --ttl 8s").await;
    resistant.run.send_signal(Signal::SIGSTOP);
    resistant.assert_stops_before_lease_expires(&database).await;
    resistant.run.send_signal(Signal::SIGCONT);
    resistant.run.wait_for_exit().await.expect_exit_code(NOT_HELD);
}

#[tokio::test]
async fn command_stops_if_holdfast_run_is_killed() {
    let (database, instance) = start_service().await;
    let resistant =
        TermResistantRun::start(&User::admin(&instance), "-F a --ttl 1h --grace 1s").await;
    resistant.run.send_signal(Signal::SIGKILL);
    resistant.assert_stops_before_lease_expires(&database).await;
    resistant.run.wait_for_output("`holdfast run` was killed").await;
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn command_stops_if_the_supervisor_is_killed() {
    let (_database, instance) = start_service().await;
    let admin = User::admin(&instance);
    let run = admin.spawn_run("-F a", "echo ready $$ $PPID; read _").await;
    let [command_pid, supervisor_pid] = run.parse_ready_pids()[..] else {
        panic!("expected two process ids")
    };
    nix::sys::signal::kill(supervisor_pid, Signal::SIGKILL).unwrap();
    run.wait_for_exit().await.expect_exit_code(1).expect_stderr("its supervisor ended");
    assert!(!is_running(command_pid));
    super::fixture::assert_nothing_is_held(&admin).await;
}

#[tokio::test]
#[ignore = "needs setsid"]
async fn child_in_another_session_stops_if_the_process_group_is_killed() {
    let (_database, instance) = start_service().await;
    let script = "(setsid sh -c 'echo ready $$; exec sleep 100' &); read _";
    let run = User::admin(&instance).spawn_run("-F a", script).await;
    let detached_pid = run.parse_ready_pids()[0];
    killpg(run.pid(), Signal::SIGKILL).unwrap();
    wait_until("the detached child has exited", async || !is_running(detached_pid)).await;
}

#[tokio::test]
async fn refreshes_resume_after_a_service_restart() {
    let (database, mut instance) = start_service().await;
    let run = User::admin(&instance)
        .spawn_run("-F a -d 1 --ttl 24s --grace 1s", WAIT_FOR_EOF_SCRIPT)
        .await;
    instance.stop(Signal::SIGKILL).await;
    let initial_expiry = database.query_i64(LEASE_EXPIRY_MILLIS_SQL).await;
    run.wait_for_output("retrying").await;

    let _replacement = instance.start_replacement(&database.url()).await;
    run.wait_for_output("refreshed the locks after the outage").await;
    assert!(database.query_i64(LEASE_EXPIRY_MILLIS_SQL).await > initial_expiry);
    run.close_stdin_and_wait().await.expect_exit_code(0);
}

#[tokio::test]
async fn dataset_force_released_while_the_watch_was_disconnected_stops_the_command() {
    let (database, mut instance) = start_service().await;
    let run = User::admin(&instance).spawn_run("-d 1,2 --ttl 1h", WAIT_FOR_EOF_SCRIPT).await;
    instance.stop(Signal::SIGKILL).await;
    // The trigger makes every refresh fail with a 503, so only the watch's snapshot reveals the
    // loss.
    let force_release_sql = "DELETE FROM holdfast.curation_lock WHERE dataset_id = 2;
        CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE lock_not_available; END';
        CREATE TRIGGER fail BEFORE UPDATE ON holdfast.curation_lock FOR EACH ROW EXECUTE FUNCTION fail()";
    database.execute(force_release_sql).await;

    let _replacement = instance.start_replacement(&database.url()).await;
    run.wait_for_exit()
        .await
        .expect_exit_code(NOT_HELD)
        .expect_stderr("a dataset lock was lost")
        .expect_stderr("dataset 2");
}

#[tokio::test]
async fn wait_and_command_may_each_last_longer_than_the_lease() {
    let (_database, instance) = start_service().await;
    let admin = User::admin(&instance);
    admin.run_successfully("feature lock a -p other --ttl 4s").await;
    admin.run_successfully("run -F a -d 1 --ttl 3s --grace 0s --wait 1m -- sleep 3.2").await;
}
