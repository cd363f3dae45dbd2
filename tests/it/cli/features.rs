//! `holdfast feature`.

use futures_util::future::join_all;
use nix::sys::signal::Signal;
use serde_json::json;

use super::fixture::{BAD_INPUT, DENIED, HELD_BY_ANOTHER, NOT_HELD, User};
use crate::{
    faults::fixture::Proxy,
    support::{Job, exclusive, start_service, wait_for_waiter_count, wait_until},
};

#[tokio::test]
async fn process_acquires_refreshes_and_releases_locks() {
    let (_database, instance) = start_service().await;
    let app = User::new(&instance, "app", "application").await;
    let acquired =
        app.run_successfully("feature lock a b -p one --shared --type featureData").await;
    assert_eq!(acquired.parse_rows(3), ["a featureData shared", "b featureData shared"]);
    app.run_command("feature lock b c -p two")
        .await
        .expect_exit_code(HELD_BY_ANOTHER)
        .expect_stderr("feature b is locked");
    let status = app.run_successfully("feature status b c").await;
    assert_eq!(status.parse_rows(5), ["b locked 1 shared -", "c free - - -"]);

    let refreshed = app.run_json("feature refresh a -p one --type featureData").await;
    assert_eq!(refreshed["data"][0]["mode"], "shared");
    app.run_command("feature refresh c -p one")
        .await
        .expect_exit_code(NOT_HELD)
        .expect_stderr("feature c");
    assert_eq!(app.run_json("feature unlock a -p one").await, json!({"released": 1}));
    assert_eq!(app.run_successfully("feature unlock --all -p one").await.stdout, "1 released\n");
}

#[tokio::test]
async fn lock_without_process_flag_generates_and_prints_a_unique_name() {
    let (_database, instance) = start_service().await;
    let app = User::new(&instance, "app", "application").await;
    let acquired = app.run_successfully("feature lock a --json").await;
    let process = acquired.parse_json()["process"].as_str().unwrap().to_owned();
    acquired.expect_stderr(&format!("the process name is {process}"));
    app.run_command("feature lock a").await.expect_exit_code(HELD_BY_ANOTHER);
    assert_eq!(
        app.run_json(&format!("feature unlock a -p {process}")).await,
        json!({"released": 4})
    );
}

#[tokio::test]
async fn lock_already_held_by_the_same_process_conflicts_unless_renew_is_set() {
    let (_database, instance) = start_service().await;
    let admin = User::admin(&instance);
    let run_on_host = || admin.run_command("feature lock f -p nightly");
    let outputs = join_all([run_on_host(), run_on_host(), run_on_host()]).await;
    let mut exit_codes = Vec::from_iter(outputs.iter().map(|output| output.status.code().unwrap()));
    exit_codes.sort_unstable();
    assert_eq!(exit_codes, [0, HELD_BY_ANOTHER, HELD_BY_ANOTHER]);

    let status_before = admin.run_json("feature status f").await;
    let second_acquire = admin.run_command("feature lock f g -p nightly --wait 1h --ttl 2h").await;
    assert_eq!(
        second_acquire
            .expect_exit_code(HELD_BY_ANOTHER)
            .expect_stderr("already holds feature f")
            .expect_stderr("renew")
            .stdout,
        ""
    );
    assert_eq!(admin.run_json("feature status f").await, status_before);
    assert_eq!(admin.run_command("feature status f g").await.parse_rows(2), ["f locked", "g free"]);
    admin.run_successfully("feature lock f g -p nightly --renew").await;
    admin.run_successfully("feature lock h -p nightly").await;
    admin.run_command("feature lock i --renew").await.expect_exit_code(BAD_INPUT);
}

#[tokio::test]
async fn retry_after_lost_reply_does_not_conflict_with_its_own_lock() {
    let (_database, instance) = start_service().await;
    let admin = User::admin(&instance);
    let port = instance.url.rsplit(':').next().unwrap().parse().unwrap();
    let proxy = Proxy::start(port).await;
    proxy.set_round_trip(600_000);
    let url = format!("http://127.0.0.1:{}", proxy.port);
    let acquire =
        User { url, token: admin.token.clone() }.spawn_command("feature lock f -p one --wait 2m");
    let is_granted =
        async || admin.run_json("feature status f").await["data"]["f"]["locked"] == true;
    wait_until("the lock is granted", is_granted).await;
    proxy.close_connections();
    proxy.set_round_trip(0);
    proxy.restore_network(port);
    acquire.close_stdin_and_wait().await.expect_exit_code(0);
    assert!(is_granted().await);
}

#[tokio::test]
async fn check_and_operations_show_blocked_operations() {
    let (_database, instance) = start_service().await;
    let app = User::new(&instance, "app", "application").await;
    app.run_successfully("feature lock 'w/7?#' -p job --type observationDeletion").await;

    let blocked = app
        .run_command("feature check deleteFeature 'w/7?#' x")
        .await
        .expect_exit_code(HELD_BY_ANOTHER);
    assert_eq!(blocked.parse_rows(3), ["w/7?# blocked observationDeletion", "x allowed -"]);
    app.run_successfully("feature check deleteFeature 'w/7?#' -p job").await;
    let operations = app.run_successfully("feature operations 'w/7?#'").await.parse_rows(2);
    let blocked_rows = Vec::from_iter(operations.iter().filter(|row| row.ends_with("blocked")));
    assert_eq!(blocked_rows, ["deleteFeature blocked", "deleteObservation blocked"]);
    app.run_command("feature status x --for eve")
        .await
        .expect_exit_code(DENIED)
        .expect_stderr("eve may not read");
}

#[tokio::test]
async fn check_and_operations_show_when_the_blocking_locks_of_each_operation_expire() {
    let (_database, instance) = start_service().await;
    let app = User::new(&instance, "app", "application").await;
    let acquire_and_get_expiry = async |flags: &str| {
        let reply = app.run_json(&format!("feature lock a -p job {flags}")).await;
        reply["data"][0]["expiresAt"].as_str().unwrap().to_owned()
    };
    let data_expiry = acquire_and_get_expiry("--type featureData --ttl 1h").await;
    let deletion_expiry = acquire_and_get_expiry("--type observationDeletion --ttl 2h").await;

    let table =
        app.run_command("feature check approveFeature a b").await.expect_exit_code(HELD_BY_ANOTHER);
    assert!(table.stdout.lines().next().unwrap().ends_with("BLOCKED UNTIL"), "{}", table.stdout);
    assert_eq!(
        table.parse_rows(4),
        [&format!("a blocked featureData {data_expiry}"), "b allowed - -"]
    );
    let output = app
        .run_command("feature check approveFeature a b --json")
        .await
        .expect_exit_code(HELD_BY_ANOTHER);
    let expected_verdicts = json!({
        "a": {"allowed": false, "blockedBy": ["featureData"], "blockedUntil": data_expiry},
        "b": {"allowed": true, "blockedBy": [], "blockedUntil": null},
    });
    assert_eq!(output.parse_json()["data"], expected_verdicts);

    let rows = app.run_successfully("feature operations a").await.parse_rows(4);
    for expected_row in [
        format!("approveFeature blocked featureData {data_expiry}"),
        format!("deleteFeature blocked featureData,observationDeletion {deletion_expiry}"),
        "createObservation allowed - -".into(),
    ] {
        assert!(rows.contains(&expected_row), "{expected_row:?} is not in {rows:?}");
    }
    let reply = app.run_json("feature operations a").await;
    assert_eq!(reply["operations"]["deleteFeature"]["blockedUntil"], deletion_expiry);
}

#[tokio::test]
async fn lock_accepts_a_wait_above_the_limit_of_one_request() {
    let (_database, instance) = start_service().await;
    let admin = User::admin(&instance);
    admin.run_successfully("feature lock a -p one").await;
    let waiter = admin.spawn_command("feature lock a -p two --wait 2h");
    wait_for_waiter_count(&instance.admin(), "a", 1).await;
    admin.run_successfully("feature unlock a -p one").await;
    assert_eq!(waiter.close_stdin_and_wait().await.expect_exit_code(0).parse_rows(1), ["a"; 4]);
}

#[tokio::test]
async fn admin_force_releases_by_process_or_by_feature() {
    let (_database, instance) = start_service().await;
    let (admin, app) = (User::admin(&instance), User::new(&instance, "app", "application").await);
    app.run_successfully("feature lock a -p dead").await;
    app.run_successfully("feature lock b -p alive").await;

    admin.run_command("feature unlock --force b -p dead").await.expect_exit_code(BAD_INPUT);
    let reply = admin.run_json("feature unlock --force --token-name app -p dead").await;
    assert_eq!(reply, json!({"released": 4}));
    assert_eq!(admin.run_successfully("feature list").await.parse_rows(3), ["b locked exclusive"]);
    assert_eq!(admin.run_json("feature unlock --force b").await, json!({"released": 4}));
}

#[tokio::test]
async fn lock_and_run_keep_waiting_across_a_service_restart() {
    let (database, mut service) = start_service().await;
    Job::new_as_admin(&service, "holder")
        .acquire(&["left", "right"].map(exclusive))
        .await
        .expect_ok();
    let user = User::admin(&service);
    let waiters = ["feature lock left -p late --wait 2m", "run -F right --wait 2m -- true"]
        .map(|line| user.spawn_command(line));
    for feature in ["left", "right"] {
        wait_for_waiter_count(&service.admin(), feature, 1).await;
    }

    service.stop(Signal::SIGTERM).await;
    let service = service.start_replacement(&database.url()).await;
    Job::new_as_admin(&service, "holder").release_all().await;
    for command in waiters {
        command.close_stdin_and_wait().await.expect_exit_code(0);
    }
}

#[tokio::test]
async fn write_permit_is_acquired_listed_and_force_released_with_seen_at() {
    let (_database, instance) = start_service().await;
    let (admin, app) = (User::admin(&instance), User::new(&instance, "app", "application").await);
    let acquired = app.run_successfully("feature lock a -p import --write createObservation").await;
    assert_eq!(acquired.parse_rows(3), ["a createObservation write"]);
    app.run_successfully("run -F a --write createObservation -- true").await;
    app.run_command("run -F a --shared -- true")
        .await
        .expect_exit_code(HELD_BY_ANOTHER)
        .expect_stderr("permit");
    assert!(app.run_command("feature status a").await.parse_rows(9)[0].ends_with("yes"));
    assert_eq!(admin.run_successfully("feature processes").await.parse_rows(3), ["app import 1"]);

    let force_release = async |time: &str| {
        admin.run_json(&format!("feature unlock --force a --seen-at {time}")).await
    };
    assert_eq!(force_release("2001-01-01T00:00:00Z").await, json!({"released": 0}));
    let list_reply = admin.run_json("feature list").await;
    assert_eq!(
        force_release(list_reply["data"][0]["seenAt"].as_str().unwrap()).await,
        json!({"released": 1})
    );
}
