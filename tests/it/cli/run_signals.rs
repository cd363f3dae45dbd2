//! `holdfast run`: signal forwarding, and job control in a terminal.

use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::{Signal, kill, killpg};
use tokio::process::Command;

use super::fixture::{CliProcess, User, assert_nothing_is_held, is_running};
use crate::support::{build_pause_trigger_sql, start_service, wait_for_waiter_count, wait_until};

/// Spawns `program` with `user`'s variables, and with the path of the binary in `$HOLDFAST`.
fn spawn_wrapper(user: &User, program: &str, args: &[&str]) -> CliProcess {
    let holdfast = user.build_command("");
    let variables = holdfast.as_std().get_envs().filter_map(|(name, value)| Some((name, value?)));
    let mut command = Command::new(program);
    command.env_clear().envs(variables).env("HOLDFAST", holdfast.as_std().get_program());
    CliProcess::spawn(command.args(args).kill_on_drop(true))
}

#[tokio::test]
async fn signals_are_forwarded_while_the_locks_stay_held() {
    let (_database, instance) = start_service().await;
    let admin = User::admin(&instance);
    let script = "for s in HUP USR1 USR2 TERM; do trap \"echo got SIG$s\" $s; done; \
                  echo ready; exec 3<&0; cat <&3 & until wait $!; do :; done; exit 7";
    let run = admin.spawn_run("-d 1", script).await;
    for signal in [Signal::SIGHUP, Signal::SIGUSR1, Signal::SIGUSR2, Signal::SIGTERM] {
        run.send_signal(signal);
        run.wait_for_output(&format!("got {signal}")).await;
    }
    assert_eq!(admin.run_command("list").await.parse_rows(1), ["1"]);
    run.close_stdin_and_wait().await.expect_exit_code(7);
}

#[tokio::test]
async fn children_of_a_terminated_script_are_stopped() {
    let (_database, instance) = start_service().await;
    let admin = User::admin(&instance);
    let run = admin.spawn_run("-F a", "sleep 100 & echo ready $!; wait").await;
    let child_pid = run.parse_ready_pids()[0];
    run.send_signal(Signal::SIGTERM);
    run.wait_for_exit().await.expect_exit_code(128 + 15);
    assert!(!is_running(child_pid));
    assert_nothing_is_held(&admin).await;
}

#[tokio::test]
async fn children_are_stopped_if_the_script_traps_the_signal_and_exits_with_0() {
    let (_database, instance) = start_service().await;
    let admin = User::admin(&instance);
    let script = "trap '' HUP INT QUIT USR1; sleep 100 & trap 'exit 0' HUP INT QUIT USR1; \
                  echo ready $!; wait";
    for signal in [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGUSR1] {
        for is_group_signal in [false, true] {
            let run = admin.spawn_run("-F a", script).await;
            let worker_pid = run.parse_ready_pids()[0];
            if is_group_signal {
                killpg(run.pid(), signal).unwrap()
            } else {
                run.send_signal(signal)
            }
            run.wait_for_exit().await.expect_exit_code(0);
            assert!(
                !is_running(worker_pid),
                "{signal}, sent to the process group: {is_group_signal}"
            );
            assert_nothing_is_held(&admin).await;
        }
    }
}

#[tokio::test]
async fn suspended_command_can_be_terminated() {
    let (_database, instance) = start_service().await;
    let run =
        User::admin(&instance).spawn_run("-F a", "trap 'exit 5' TERM; echo ready $$; read _").await;
    kill(run.parse_ready_pids()[0], Signal::SIGSTOP).unwrap();
    run.send_signal(Signal::SIGTERM);
    run.wait_for_exit().await.expect_exit_code(5);
}

#[tokio::test]
#[cfg(target_os = "linux")]
#[ignore = "needs GNU env"]
async fn ignored_and_blocked_signals_are_inherited_by_the_command_and_do_not_break_run() {
    let (_database, instance) = start_service().await;
    let admin = User::admin(&instance);
    let spawn_with_signal_flags = |signal_flags: &str, command_line: &str| {
        spawn_wrapper(&admin, "sh", &["-c", &format!("exec env {signal_flags} {command_line}")])
    };
    for signal_flags in ["--ignore-signal=CHLD", "--block-signal=CHLD"] {
        spawn_with_signal_flags(signal_flags, "$HOLDFAST run -d 1 -- sh -c 'exit 3'")
            .close_stdin_and_wait()
            .await
            .expect_exit_code(3);
        assert_nothing_is_held(&admin).await;
    }

    let signal_flags = "--ignore-signal=HUP,INT --block-signal=USR1,TERM";
    let direct_output = spawn_with_signal_flags(signal_flags, "env --list-signal-handling true")
        .close_stdin_and_wait()
        .await
        .expect_exit_code(0);
    let through_run = spawn_with_signal_flags(
        signal_flags,
        "$HOLDFAST run -d 1 -- env --list-signal-handling true",
    );
    assert_eq!(
        through_run.close_stdin_and_wait().await.expect_exit_code(0).stderr,
        direct_output.stderr
    );

    admin.run_successfully("feature lock a -p other").await;
    let run = spawn_with_signal_flags(signal_flags, "$HOLDFAST run -F a --wait 1h -- true");
    wait_for_waiter_count(&instance.admin(), "a", 1).await;
    run.send_signal(Signal::SIGINT);
    run.send_signal(Signal::SIGTERM);
    run.wait_for_exit().await.expect_exit_code(128 + 15);
}

#[tokio::test]
async fn sigint_cancels_the_wait_without_running_the_command() {
    let (_database, instance) = start_service().await;
    let admin = User::admin(&instance);
    admin.run_successfully("feature lock a -p other").await;
    let run = admin.spawn_command("run -F a --wait 1h -- echo ran");
    wait_for_waiter_count(&instance.admin(), "a", 1).await;
    run.send_signal(Signal::SIGINT);
    let output = run.wait_for_exit().await;
    assert_eq!((output.status.signal(), output.stdout.as_str()), (Some(Signal::SIGINT as i32), ""));
}

#[tokio::test]
async fn sigterm_releases_an_acquire_that_was_still_uncommitted() {
    let (database, instance) = start_service().await;
    let admin = User::admin(&instance);
    database.execute(&build_pause_trigger_sql("AFTER INSERT ON holdfast.feature_lock", 0.8)).await;
    let paused_count_sql = "SELECT count(*) FROM pg_stat_activity
                    WHERE datname = current_database() AND wait_event = 'PgSleep'";
    let run = admin.spawn_command("run -F a --ttl 1h -- sleep 100");
    let started_count_sql =
        format!("SELECT ({paused_count_sql}) + count(*) FROM holdfast.feature_lock");
    wait_until("the acquire has started", async || {
        database.query_i64(&started_count_sql).await > 0
    })
    .await;
    run.send_signal(Signal::SIGTERM);
    run.wait_for_exit().await;
    wait_until("the acquire has finished", async || {
        database.query_i64(paused_count_sql).await == 0
    })
    .await;
    assert_nothing_is_held(&admin).await;
}

#[tokio::test]
async fn command_inherits_an_ignored_sighup() {
    let (_database, instance) = start_service().await;
    let command_line =
        r#"trap '' HUP; exec "$HOLDFAST" run -d 1 -- sh -c 'kill -HUP $$; echo survived'"#;
    let output = spawn_wrapper(&User::admin(&instance), "sh", &["-c", command_line])
        .close_stdin_and_wait()
        .await;
    assert_eq!(output.expect_exit_code(0).stdout, "survived\n");
}

#[tokio::test]
#[ignore = "needs script, bash and timeout"]
async fn command_in_a_terminal_reads_input_suspends_and_receives_ctrl_c_once() {
    let (_database, instance) = start_service().await;
    let admin = User::admin(&instance);
    let mut terminal = spawn_wrapper(&admin, "script", &["-qefc", "bash --norc -i", "/dev/null"]);
    // The terminal echoes its input. The empty quotes in `re""ady` ensure that the expected text
    // appears only when the command runs.
    let read_command = r#"$HOLDFAST run -d 1 -- sh -c 'echo re""ady; read a; echo "got $a"'"#;
    terminal.write_stdin(format!("{read_command}\n").as_bytes()).await;
    terminal.wait_for_output("ready").await;
    terminal.write_stdin(b"\x1a").await;
    terminal.wait_for_output("Stopped").await;
    terminal.write_stdin(b"fg\nhello\n").await;
    terminal.wait_for_output("got hello").await;

    // The script exits with the number of SIGINTs that it received. It suspends the supervisor
    // until it has counted the first, so that a forwarded duplicate is not coalesced with that one.
    let counting_script = r#"trap "n=\$((n + 1))" INT; kill -STOP $PPID; echo se""t
        until [ $n ]; do sleep 0.1; done; kill -CONT $PPID; sleep 1; exit $n"#;
    let command_line = format!("$HOLDFAST run -d 1 -- sh -c '{counting_script}'; echo code=$?\n");
    terminal.write_stdin(command_line.as_bytes()).await;
    terminal.wait_for_output("set\r").await;
    terminal.write_stdin(b"\x03").await;
    terminal.wait_for_output("code=1\r").await;

    // `timeout` leaves the terminal's process group, so it needs the forwarded SIGINT.
    let timeout_command =
        r#"timeout 100 sh -c 'trap "exit 9" INT; echo sta""rted; while :; do sleep 0.1; done'"#;
    terminal
        .write_stdin(format!("$HOLDFAST run -d 1 -- {timeout_command}; echo code=$?\n").as_bytes())
        .await;
    terminal.wait_for_output("started").await;
    terminal.write_stdin(b"\x03").await;
    terminal.wait_for_output("code=9\r").await;

    // Ctrl-C must also end the shell loop that runs holdfast.
    let loop_script = r#"while :; do $HOLDFAST run -d 1 -- sh -c "echo lo\"\"op; exec cat"; done"#;
    terminal.write_stdin(format!("bash -c '{loop_script}'\n").as_bytes()).await;
    terminal.wait_for_output("loop").await;
    terminal.write_stdin(b"\x03").await;
    wait_until("the lock is released", async || {
        admin.run_command("list").await.parse_rows(1).is_empty()
    })
    .await;
    terminal.write_stdin(b"exit\n").await;
    terminal.wait_for_exit().await.expect_exit_code(130);
}
