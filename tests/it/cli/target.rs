//! How the client finds the service and the token, and the subcommands that need no service.

use nix::sys::signal::Signal;

use super::fixture::{
    BAD_INPUT, DENIED, SERVICE_UNAVAILABLE, User, build_cli_command, run_to_completion,
};
use crate::support::{Instance, TestDatabase, create_shared_temp_dir, start_service};

#[tokio::test]
async fn local_service_is_discovered_and_only_it_receives_the_local_admin_token() {
    let data_dir = create_shared_temp_dir();
    let build_local_command = |command_line: &str| {
        let mut command = build_cli_command(command_line);
        command.env("HOLDFAST_DATA_DIR", data_dir.path());
        command
    };
    let mut local_service =
        Instance::spawn(&mut build_local_command("serve --listen 127.0.0.1:0")).await;
    let (_database, other_service) = start_service().await;
    let with_defaults = run_to_completion(&mut build_local_command("lock 1")).await;
    let with_local_url =
        run_to_completion(build_local_command("list").env("HOLDFAST_URL", &local_service.url))
            .await;
    let with_other_url =
        run_to_completion(build_local_command("list").env("HOLDFAST_URL", &other_service.url))
            .await;
    let with_empty_token =
        run_to_completion(build_local_command("list").env("HOLDFAST_TOKEN", "")).await;
    local_service.stop(Signal::SIGTERM).await;

    assert_eq!(with_defaults.expect_exit_code(0).parse_rows(3), ["1 locked admin"]);
    assert_eq!(with_local_url.expect_exit_code(0).parse_rows(1), ["1"]);
    with_other_url.expect_exit_code(DENIED).expect_stderr("set HOLDFAST_TOKEN");
    with_empty_token.expect_exit_code(DENIED).expect_stderr("set HOLDFAST_TOKEN");
    run_to_completion(&mut build_local_command("list"))
        .await
        .expect_exit_code(SERVICE_UNAVAILABLE)
        .expect_stderr("no local");
}

#[tokio::test]
async fn url_and_token_are_normalized_or_rejected_with_a_reason() {
    let (_database, mut instance) = start_service().await;
    let User { url, token } = User::admin(&instance);
    let build_user = |url: &str, token: &str| User { url: url.into(), token: token.into() };

    build_user(&format!("{url}/v1/"), &format!("{token}\r\n")).run_successfully("list").await;
    let unknown_token_output =
        build_user(&url, "not-a-known-token").run_command("list").await.expect_exit_code(DENIED);
    assert!(!unknown_token_output.stderr.contains("not-a-known-token"));
    build_user(&format!("{url}/elsewhere"), &token)
        .run_command("list")
        .await
        .expect_exit_code(SERVICE_UNAVAILABLE);
    for malformed_url in ["", url.trim_start_matches("http://")] {
        build_user(malformed_url, &token)
            .run_command("list")
            .await
            .expect_exit_code(BAD_INPUT)
            .expect_stderr("must be a URL such as https://");
    }

    instance.stop(Signal::SIGTERM).await;
    for command_line in ["lock 1", "watch", "run -d 1 -- echo ran"] {
        let output = build_user(&url, &token)
            .run_command(command_line)
            .await
            .expect_exit_code(SERVICE_UNAVAILABLE)
            .expect_stderr(&url);
        assert_eq!(output.stdout, "");
    }
}

#[tokio::test]
async fn token_create_and_list_print_json() {
    let database = TestDatabase::new().await;
    let run_token_command = async |command_line| {
        run_to_completion(build_cli_command(command_line).env("DATABASE_URL", database.url()))
            .await
            .expect_exit_code(0)
    };
    let created = run_token_command("token create alice curator --json").await.parse_json();
    assert_eq!(
        run_token_command("token list --json").await.parse_json()["data"][0]["id"],
        created["id"]
    );
    assert_eq!(
        run_token_command("token list").await.parse_rows(3),
        [format!("{} alice curator", created["id"])]
    );

    let instance = Instance::start(&database.url()).await;
    let identity =
        instance.with_token(created["token"].as_str().unwrap()).get("/v1/me").await.expect_ok();
    assert_eq!(identity["name"], "alice");
}

#[tokio::test]
async fn completions_omit_hidden_subcommands() {
    for shell in ["bash", "zsh", "fish"] {
        let script =
            run_to_completion(&mut build_cli_command(&format!("completions {shell}"))).await;
        let script = script.expect_exit_code(0).stdout;
        assert!(script.contains("held-by") && !script.contains("supervise"), "{shell}");
    }
}
