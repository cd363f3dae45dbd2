//! `holdfast run`: acquiring and releasing the locks, and the command's environment and exit code.

use futures_util::future::join_all;

use super::fixture::{
    DENIED, HELD_BY_ANOTHER, NOT_HELD, User, WAIT_FOR_EOF_SCRIPT, assert_nothing_is_held,
    is_running, run_to_completion,
};
use crate::support::{start_service, wait_until};

#[tokio::test]
async fn command_runs_with_the_locks_their_variables_and_stdin() {
    let (database, instance) = start_service().await;
    let admin = User::admin(&instance);
    let script = "echo ready $HOLDFAST_FENCING_TOKEN $HOLDFAST_PROCESS $HOLDFAST_RUN_ID; cat";
    let mut run = admin.spawn_run("-d 1,2 -F a -F b", script).await;
    let ready_line = run.read_stdout();
    let [_, fencing_token, process, run_id] = Vec::from_iter(ready_line.split_whitespace())[..]
    else {
        panic!("{ready_line}")
    };

    let list_output = admin.run_command(&format!("list --run {run_id} --agent sh")).await;
    assert_eq!(list_output.parse_rows(1), ["1", "2"]);
    admin.run_command("feature check deleteFeature a b").await.expect_exit_code(HELD_BY_ANOTHER);
    admin.run_successfully(&format!("feature check deleteFeature a b -p {process}")).await;
    database
        .execute(&format!("SELECT holdfast.guard('b', 'deleteFeature', {fencing_token})"))
        .await;

    run.write_stdin(b"typed\n").await;
    let output = run.close_stdin_and_wait().await.expect_exit_code(0);
    assert_eq!((output.stdout, output.stderr), (ready_line + "typed\n", String::new()));
    assert_nothing_is_held(&admin).await;
}

#[tokio::test]
async fn run_returns_the_commands_exit_code_and_releases_the_locks() {
    let (_database, instance) = start_service().await;
    let admin = User::admin(&instance);
    let cases =
        [("sh -c 'exit 3'", 3), ("sh -c 'kill -9 $$'", 137), ("no-such-command", 127), ("/", 126)];
    for (command, exit_code) in cases {
        admin.run_command(&format!("run -d 1 -F a -- {command}")).await.expect_exit_code(exit_code);
        assert_nothing_is_held(&admin).await;
    }
    let output = admin.run_successfully("run -d 1 -- printf %s, 'a b' '$HOME' -- --json").await;
    assert_eq!(output.stdout, "a b,$HOME,--,--json,");
}

#[tokio::test]
async fn conflict_runs_no_command_and_keeps_no_lock() {
    let (_database, instance) = start_service().await;
    let admin = User::admin(&instance);
    admin.run_successfully("lock 2 --for bob").await;
    admin.run_successfully("lock 3").await;
    admin.run_successfully("feature lock b -p other").await;
    let state_before = (admin.run_json("list").await, admin.run_json("feature status a b").await);

    let conflicts =
        [("-d 1,2 -F a", "held by bob"), ("-d 1,3", "held by admin"), ("-d 1 -F a,b", "feature b")];
    for (lock_flags, expected_error) in conflicts {
        let output = admin
            .run_command(&format!("run {lock_flags} -- echo ran"))
            .await
            .expect_exit_code(HELD_BY_ANOTHER)
            .expect_stderr(expected_error);
        assert_eq!(output.stdout, "");
        assert_eq!(
            (admin.run_json("list").await, admin.run_json("feature status a b").await),
            state_before
        );
    }
}

#[tokio::test]
async fn partial_dataset_grant_is_released_unless_skip_held_is_set() {
    let (database, instance) = start_service().await;
    let admin = User::admin(&instance);
    // Bob's lock on dataset 2 has expired when the run checks for conflicts. A trigger makes it
    // live again while the run acquires dataset 1.
    admin.run_successfully("lock 2 --for bob").await;
    let expire_locks_sql =
        "UPDATE holdfast.curation_lock SET person_expires_at = now() - interval '1s'";
    database.execute(expire_locks_sql).await;
    let trigger_sql = "
        CREATE FUNCTION restore_lock() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            UPDATE holdfast.curation_lock SET person_expires_at = now() + '1h' WHERE dataset_id = 2;
            RETURN NEW;
        END $$;
        CREATE TRIGGER restore_lock BEFORE INSERT ON holdfast.curation_lock
        FOR EACH ROW WHEN (NEW.dataset_id = 1) EXECUTE FUNCTION restore_lock()";
    database.execute(trigger_sql).await;

    admin
        .run_command("run -d 1,2 -- true")
        .await
        .expect_exit_code(HELD_BY_ANOTHER)
        .expect_stderr("dataset 2 is held by bob");
    assert_eq!(admin.run_command("list").await.parse_rows(3), ["2 held bob"]);

    database.execute(expire_locks_sql).await;
    let output =
        admin.run_command("run -d 1,2 --skip-held -- sh -c 'cat $HOLDFAST_DATASET_FILE'").await;
    assert_eq!(output.expect_exit_code(0).stdout, "1\n");
}

#[tokio::test]
async fn features_are_released_when_the_datasets_are_refused() {
    let (_database, instance) = start_service().await;
    let app = User::new(&instance, "app", "application").await;
    app.run_command("run -F a -d 1 -- true").await.expect_exit_code(DENIED);
    assert_nothing_is_held(&User::admin(&instance)).await;
}

#[tokio::test]
async fn runs_with_the_same_token_are_separate_holders() {
    let (_database, instance) = start_service().await;
    let admin = User::admin(&instance);
    let first_run = admin.spawn_run("-d 1 -F a --shared", WAIT_FOR_EOF_SCRIPT).await;
    admin.run_command("run -d 1 -- true").await.expect_exit_code(HELD_BY_ANOTHER);
    admin.run_command("run -F a -- true").await.expect_exit_code(HELD_BY_ANOTHER);
    admin.run_successfully("run -F a --shared -- true").await;
    assert_eq!(admin.run_command("feature status a").await.parse_rows(4), ["a locked 1 shared"]);
    first_run.close_stdin_and_wait().await.expect_exit_code(0);
}

#[tokio::test]
async fn waiting_runs_are_mutually_exclusive_and_do_not_deadlock() {
    let (_database, instance) = start_service().await;
    let mut curators = Vec::new();
    for name in ["ann", "bob", "cy", "di"] {
        curators.push(User::new(&instance, name, "curator").await);
    }
    let admin = User::admin(&instance);
    let dir = tempfile::tempdir().unwrap();
    // `mkdir` fails if another command is between its `mkdir` and its `rmdir`.
    let run_critical_section = async |user: &User, lock_flags: &str| {
        let command_line =
            format!("run {lock_flags} --wait 2m -- sh -c 'mkdir in && sleep 0.1 && rmdir in'");
        run_to_completion(user.build_command(&command_line).current_dir(&dir)).await
    };
    for output in join_all((0..4).map(|_| run_critical_section(&admin, "-F a"))).await {
        output.expect_exit_code(0);
    }
    // The sets overlap, so a run that kept a partial grant would deadlock with the others.
    let dataset_sets = curators.iter().zip(["-d 1,2", "-d 2,3", "-d 1,3", "-d 1,2,3"]);
    for output in
        join_all(dataset_sets.map(|(user, lock_flags)| run_critical_section(user, lock_flags)))
            .await
    {
        output.expect_exit_code(0);
    }
    assert_nothing_is_held(&admin).await;
}

#[tokio::test]
async fn steal_is_detected_by_the_watch_and_stops_the_command() {
    let (_database, instance) = start_service().await;
    let alice = User::new(&instance, "alice", "curator").await;
    let run = alice.spawn_run("-d 1,2 --ttl 1h", WAIT_FOR_EOF_SCRIPT).await;
    let command_pid = run.parse_ready_pids()[0];

    User::new(&instance, "bob", "curator").await.run_successfully("lock 2 --steal").await;
    run.wait_for_exit()
        .await
        .expect_exit_code(NOT_HELD)
        .expect_stderr("dataset 2 is held by bob, stolen from alice");
    assert!(!is_running(command_pid));
    assert_eq!(alice.run_command("list").await.parse_rows(3), ["2 held bob"]);
}

#[tokio::test]
async fn successful_command_exits_with_76_if_a_lock_was_lost() {
    let (_database, instance) = start_service().await;
    let admin = User::admin(&instance);
    let run = admin.spawn_run("-F a", WAIT_FOR_EOF_SCRIPT).await;
    admin.run_successfully("feature unlock --force a").await;
    run.close_stdin_and_wait()
        .await
        .expect_exit_code(NOT_HELD)
        .expect_stderr("a feature lock was lost");
}

#[tokio::test]
async fn background_process_of_a_successful_command_keeps_running() {
    let (_database, instance) = start_service().await;
    let script = "exec 3<&0; cat <&3 & echo ready $!";
    let mut run = User::admin(&instance).spawn_run("-F a", script).await;
    let background_pid = run.parse_ready_pids()[0];
    wait_until("holdfast has exited", async || !is_running(run.pid())).await;
    assert!(is_running(background_pid));
    run.close_stdin();
    run.close_stdin_and_wait().await.expect_exit_code(0);
}

#[tokio::test]
async fn background_process_of_a_failed_command_is_stopped() {
    let (_database, instance) = start_service().await;
    let run = User::admin(&instance).spawn_run("-F a", "sleep 100 & echo ready $!; exit 3").await;
    let worker_pid = run.parse_ready_pids()[0];
    run.close_stdin_and_wait().await.expect_exit_code(3);
    assert!(!is_running(worker_pid));
}

#[tokio::test]
async fn script_without_a_shebang_runs_if_it_is_executable() {
    let (_database, instance) = start_service().await;
    let admin = User::admin(&instance);
    let dir = tempfile::tempdir().unwrap();
    let run_in_dir = async |command: &str| {
        run_to_completion(admin.build_command(&format!("run -d 1 -- {command}")).current_dir(&dir))
            .await
    };
    run_in_dir(r#"sh -c 'echo "echo \$1; exit 4" > job'"#).await.expect_exit_code(0);
    run_in_dir("./job").await.expect_exit_code(126);
    run_in_dir("chmod +x job").await.expect_exit_code(0);
    assert_eq!(run_in_dir("./job 'a b'").await.expect_exit_code(4).stdout, "a b\n");
}
