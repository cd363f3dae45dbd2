//! `holdfast run` for cron and batch jobs: `--hold-for`, `--conflict-exit-code` and `--skip-held`.

use futures_util::future::join_all;

use super::fixture::{
    BAD_INPUT, DENIED, HELD_BY_ANOTHER, NOT_HELD, User, WAIT_FOR_EOF_SCRIPT, assert_nothing_is_held,
};
use crate::support::start_service;

#[tokio::test]
async fn hold_for_runs_a_short_job_once_when_several_hosts_start_it() {
    let (database, instance) = start_service().await;
    let admin = User::admin(&instance);
    let run_job = || admin.run_command("run -F a -d 1 --hold-for 1h -E 0 -- echo ran");
    let mut outputs = join_all([run_job(), run_job(), run_job()]).await;
    outputs.push(run_job().await);
    let outputs = outputs.into_iter().map(|output| output.expect_exit_code(0));
    assert_eq!(String::from_iter(outputs.map(|output| output.stdout + &output.stderr)), "ran\n");

    for (table, expiry) in [("feature_lock", "expires_at"), ("curation_lock", "run_expires_at")] {
        // Rounded to the nearest 10 minutes.
        let remaining_minutes =
            format!("round(extract(epoch FROM min({expiry}) - now()) / 600)::bigint * 10");
        assert_eq!(
            database.query_i64(&format!("SELECT {remaining_minutes} FROM holdfast.{table}")).await,
            60
        );
    }
}

#[tokio::test]
async fn hold_for_keeps_the_locks_only_after_a_success() {
    let (_database, instance) = start_service().await;
    let admin = User::admin(&instance);
    admin.run_command("run -F a -d 1 --hold-for 1h -- false").await.expect_exit_code(1);
    assert_nothing_is_held(&admin).await;

    let run = admin.spawn_run("-F a,b --hold-for 1h", WAIT_FOR_EOF_SCRIPT).await;
    admin.run_successfully("feature unlock --force a").await;
    run.close_stdin_and_wait().await.expect_exit_code(NOT_HELD);
    assert_nothing_is_held(&admin).await;
}

#[tokio::test]
async fn hold_for_shorter_than_the_lease_ends_with_a_release() {
    let (_database, instance) = start_service().await;
    let admin = User::admin(&instance);
    for command in ["true", "sleep 1.1"] {
        let started_at = std::time::Instant::now();
        admin.run_successfully(&format!("run -F a -d 1 --ttl 1h --hold-for 1s -- {command}")).await;
        assert!(started_at.elapsed().as_secs() >= 1);
        assert_nothing_is_held(&admin).await;
    }
}

#[tokio::test]
async fn conflict_exit_code_applies_only_to_lock_conflicts() {
    let (_database, instance) = start_service().await;
    let (admin, app) = (User::admin(&instance), User::new(&instance, "app", "application").await);
    admin.run_successfully("lock 1 --for bob").await;
    admin
        .run_command("run -d 1 --conflict-exit-code 9 -- true")
        .await
        .expect_exit_code(9)
        .expect_stderr("held by bob");
    admin.run_command("run -d 2 -E 0 -- sh -c 'exit 75'").await.expect_exit_code(HELD_BY_ANOTHER);
    app.run_command("run -d 2 -E 0 -- true").await.expect_exit_code(DENIED);
}

#[tokio::test]
async fn skip_held_lists_the_acquired_datasets_in_the_dataset_file() {
    let (_database, instance) = start_service().await;
    let admin = User::admin(&instance);
    admin.run_successfully("lock 2 --for bob").await;
    admin.run_successfully("lock 3").await;
    let locks_before = admin.run_json("list").await;

    let script = "cat $HOLDFAST_DATASET_FILE; echo ready; cat";
    let run = admin.spawn_run("-d 1,2,3,4 --skip-held", script).await;
    assert_eq!(admin.run_command("list --agent sh").await.parse_rows(1), ["1", "4"]);
    admin.run_command("run -d 1,2 --skip-held -- true").await.expect_exit_code(HELD_BY_ANOTHER);
    let output =
        run.close_stdin_and_wait().await.expect_exit_code(0).expect_stderr("skipping 2 of 4");
    assert_eq!(output.stdout, "1\n4\nready\n");
    assert_eq!(admin.run_json("list").await, locks_before);
    admin.run_command("run -F a --skip-held -- true").await.expect_exit_code(BAD_INPUT);
}
