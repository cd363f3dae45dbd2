//! The subcommands for curation locks.

use std::process::Stdio;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::fixture::{BAD_INPUT, DENIED, HELD_BY_ANOTHER, NOT_HELD, User};
use crate::support::{DISTANT_FUTURE, DISTANT_PAST, backdate_holds, start_service};

#[tokio::test]
async fn curators_acquire_steal_refresh_and_release_locks() {
    let (_database, instance) = start_service().await;
    let alice = User::new(&instance, "alice", "curator").await;
    let bob = User::new(&instance, "bob", "curator").await;

    assert_eq!(alice.run_successfully("lock 1").await.parse_rows(3), ["1 locked alice"]);
    let partial_grant = bob
        .run_command("lock 1,2")
        .await
        .expect_exit_code(HELD_BY_ANOTHER)
        .expect_stderr("dataset 1 is held by alice");
    assert_eq!(partial_grant.parse_rows(3), ["1 refused alice", "2 locked bob"]);
    assert_eq!(bob.run_json("lock 1 --steal").await["data"]["1"]["lock"]["stolenFrom"], "alice");

    alice
        .run_command("refresh 1")
        .await
        .expect_exit_code(NOT_HELD)
        .expect_stderr("held by bob, stolen from alice");
    assert_eq!(
        alice.run_command("unlock 1 3").await.expect_exit_code(HELD_BY_ANOTHER).parse_rows(2),
        ["1 held", "3 free"]
    );
    assert_eq!(bob.run_successfully("refresh 1").await.parse_rows(2), ["1 refreshed"]);
    assert_eq!(bob.run_successfully("unlock 1 3").await.parse_rows(2), ["1 released", "3 free"]);
    assert_eq!(
        alice.run_successfully("status 1 2").await.parse_rows(3),
        ["1 free -", "2 held bob"]
    );
}

#[tokio::test]
async fn durations_are_parsed_and_printed_with_units() {
    let (database, instance) = start_service().await;
    let admin = User::admin(&instance);
    let lease_query = "SELECT extract(epoch FROM person_expires_at - person_locked_at)::bigint \
                 FROM holdfast.curation_lock";
    for (ttl, seconds) in [("90s", 90), ("2h", 7200), ("'1h 30min'", 5400), ("30d", 2_592_000)] {
        admin.run_successfully(&format!("lock 1 --ttl {ttl}")).await;
        assert_eq!(database.query_i64(lease_query).await, seconds);
        admin.run_successfully("unlock 1").await;
    }
    let output = admin.run_successfully("lock 1 --ttl 2h30m30s").await;
    assert_eq!(output.parse_rows(4), ["1 locked admin 2h30m"]);
    for (ttl, expected_hint) in [("90", "such as 90s"), ("0s", "1s to 30d"), ("31d", "1s to 30d")] {
        admin
            .run_command(&format!("lock 1 --ttl {ttl}"))
            .await
            .expect_exit_code(BAD_INPUT)
            .expect_stderr(expected_hint);
    }
}

#[tokio::test]
async fn force_release_requires_admin_and_respects_held_by() {
    let (_database, instance) = start_service().await;
    let (admin, bob) = (User::admin(&instance), User::new(&instance, "bob", "curator").await);
    bob.run_successfully("lock 1 2").await;

    bob.run_command("unlock --force 1")
        .await
        .expect_exit_code(DENIED)
        .expect_stderr("requires admin");
    admin.run_command("unlock 1").await.expect_exit_code(HELD_BY_ANOTHER);
    admin
        .run_command("unlock --force --held-by alice 1")
        .await
        .expect_exit_code(HELD_BY_ANOTHER)
        .expect_stderr("held by bob");
    let reply = admin.run_json("unlock --force 1 2 3").await;
    assert_eq!(reply["data"]["2"]["lock"]["lockedBy"], "bob");
    assert_eq!(reply["data"]["3"]["released"], false);
    assert_eq!(admin.run_json("list").await, json!({"data": []}));
}

#[tokio::test]
async fn agent_lists_refreshes_and_releases_all_locks_of_a_run() {
    let (_database, instance) = start_service().await;
    let agent = User::new(&instance, "relay", "agent").await;
    agent
        .run_command("lock 1")
        .await
        .expect_exit_code(BAD_INPUT)
        .expect_stderr("must pass --for, or --run");
    agent.run_successfully("lock 1 2 --for 'Zoë & co' --run 'night/1?' --agent tagger").await;
    agent.run_successfully("lock 3 --for bob").await;

    for filter in ["--held-by 'Zoë & co'", "--run 'night/1?'", "--agent tagger", "--kind job"] {
        assert_eq!(
            agent.run_successfully(&format!("list {filter}")).await.parse_rows(1),
            ["1", "2"]
        );
    }
    assert_eq!(agent.run_successfully("runs").await.parse_rows(4), ["night/1? tagger relay 2"]);
    assert_eq!(agent.run_json("runs").await["data"][0]["datasetCount"], 2);
    agent.spawn_command("watch --kind person").wait_for_output("1 held now\ndataset 3").await;
    assert_eq!(agent.run_json("refresh --all --run 'night/1?'").await, json!({"data": [1, 2]}));
    assert_eq!(agent.run_json("unlock --all --run 'night/1?'").await, json!({"data": [1, 2]}));
    agent.run_command("refresh --all --run 'night/1?'").await.expect_exit_code(NOT_HELD);
    assert_eq!(agent.run_successfully("list").await.parse_rows(3), ["3 held bob"]);
}

#[tokio::test]
async fn seen_at_spares_a_newer_lock_from_a_steal_and_a_force_release() {
    let (_database, instance) = start_service().await;
    let admin = User::admin(&instance);
    admin.run_successfully("lock 1 2 --for bob").await;
    for (command_line, message) in [
        ("lock 1 --steal", "refused by --seen-at"),
        ("unlock 2 --force --for carol", "held by bob"),
    ] {
        let output = admin.run_command(&format!("{command_line} --seen-at {DISTANT_PAST}")).await;
        output.expect_exit_code(HELD_BY_ANOTHER).expect_stderr(message);
        admin.run_successfully(&format!("{command_line} --seen-at {DISTANT_FUTURE}")).await;
    }
    assert_eq!(admin.run_successfully("list").await.parse_rows(3), ["1 held admin"]);
}

#[tokio::test]
async fn status_shows_the_times_of_both_holds() {
    let (database, instance) = start_service().await;
    let admin = User::admin(&instance);
    admin.run_successfully("lock 1 --run nightly --ttl 5h30m30s").await;
    assert!(!admin.run_successfully("status 1").await.stdout.contains("PERSON LEFT"));
    admin.run_successfully("lock 1 --ttl 2h30m30s").await;
    backdate_holds(&database, "person").await;
    backdate_holds(&database, "person").await;
    admin.run_successfully("refresh 1 --idle 1h20m").await;

    let output = admin.run_successfully("status 1").await;
    assert!(output.stdout.contains("PERSON LEFT  PERSON IDLE  RUN LEFT  RUN IDLE"));
    let row = output.parse_rows(12).remove(0);
    assert!(row.ends_with("yes 2h30m 1h20m 5h30m"), "{row}");
}

#[tokio::test]
async fn table_escapes_bidirectional_control_characters() {
    let (_database, instance) = start_service().await;
    let admin = User::admin(&instance);
    let table = admin.run_successfully("lock 1 --for 'a\u{202e}b'").await;
    assert_eq!(table.parse_rows(3), [r"1 locked a\u{202e}b"]);
    assert_eq!(admin.run_json("list").await["data"][0]["lockedBy"], "a\u{202e}b");
}

#[tokio::test]
async fn watch_reconnects_after_a_service_restart() {
    let (database, mut instance) = start_service().await;
    let admin = User::admin(&instance);
    admin.run_successfully("lock 1 9").await;
    let (text_watch, json_watch) =
        (admin.spawn_command("watch 1 2"), admin.spawn_command("watch --json"));
    text_watch.wait_for_output("1 held now\ndataset 1 is held by admin").await;
    json_watch.wait_for_output("snapshot").await;

    admin.run_successfully("unlock 9").await;
    admin.run_successfully("lock 1 --steal --for bob").await;
    text_watch.wait_for_output("dataset 1 is held by bob, stolen from admin").await;
    json_watch.wait_for_output("\"stolenFrom\":\"admin\"").await;
    let first_event: Value =
        serde_json::from_str(json_watch.read_stdout().lines().next().unwrap()).unwrap();
    assert_eq!(
        (&first_event["event"], &first_event["data"]["9"]["locked"]),
        (&json!("snapshot"), &json!(true))
    );

    instance.stop(Signal::SIGTERM).await;
    text_watch.wait_for_output("reconnecting").await;
    let _replacement = instance.start_replacement(&database.url()).await;
    admin.run_successfully("lock 2").await;
    text_watch.wait_for_output("dataset 2 is held by admin").await;
    assert!(!text_watch.read_stdout().contains("dataset 9"));
}

#[tokio::test]
async fn closed_stdout_does_not_change_the_exit_code() {
    let (_database, instance) = start_service().await;
    let admin = User::admin(&instance);
    admin.run_successfully("lock 1 --for bob").await;
    for (command_line, exit_code) in
        [("list", 0), ("watch", 0), ("completions bash", 0), ("lock 1", HELD_BY_ANOTHER)]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let child = admin
            .build_command(command_line)
            .stdout(writer)
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let output = child.wait_with_output().await.unwrap();
        assert_eq!(
            (output.status.code(), output.stderr.is_empty()),
            (Some(exit_code), exit_code == 0)
        );
    }
}
