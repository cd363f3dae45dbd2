//! The settings with which `holdfast serve` refuses to start.

use super::run_expecting_failure;
use crate::support::{Instance, TestDatabase, build_holdfast_command, create_shared_temp_dir};

#[tokio::test]
async fn replica_without_database_url_does_not_start_a_local_postgres() {
    let public_address_error =
        run_expecting_failure(build_holdfast_command().args(["serve", "--listen", "0.0.0.0:0"]))
            .await;
    assert!(public_address_error.contains("set DATABASE_URL"), "{public_address_error}");

    let data_dir = create_shared_temp_dir();
    let empty_url_error =
        run_expecting_failure(Instance::build_command("").arg("--data-dir").arg(data_dir.path()))
            .await;
    assert!(empty_url_error.contains("DATABASE_URL is set but empty"), "{empty_url_error}");
    assert_eq!(data_dir.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn unusable_database_url_fails_startup_without_printing_the_password() {
    let data_dir = create_shared_temp_dir();
    for (url, expected_error) in [
        ("postgres://app:hunter2@127.0.0.1:1/app", "cannot connect"),
        ("postgres://app:hunter2@127.0.0.1:1/app?sslpassword=hunter2", "sslpassword"),
        ("mysql://app:hunter2@127.0.0.1/app", "must look like"),
        ("postgres://app:hunter2@127.0.0.1:port/app", "must look like"),
    ] {
        let stderr = run_expecting_failure(
            Instance::build_command(url).arg("--data-dir").arg(data_dir.path()),
        )
        .await;
        assert!(stderr.contains(expected_error) && !stderr.contains("hunter2"), "{stderr}");
    }
    assert_eq!(data_dir.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn invalid_settings_fail_startup() {
    let database = TestDatabase::new().await;
    let short_token = "x".repeat(31);
    for (name, value, expected_error) in [
        ("HOLDFAST_ADMIN_TOKEN", short_token.as_str(), "at least 32 characters"),
        ("HOLDFAST_CORS_ORIGIN", "*", "not an origin"),
        ("HOLDFAST_CORS_ORIGIN", "ui.example.org", "not an origin"),
        ("HOLDFAST_LISTEN", "8080", "HOST:PORT"),
    ] {
        let stderr =
            run_expecting_failure(Instance::build_command(&database.url()).env(name, value)).await;
        assert!(stderr.contains(expected_error), "{name}: {stderr}");
    }
}

#[tokio::test]
async fn missing_postgres_binaries_error_shows_the_install_command() {
    let data_dir = create_shared_temp_dir();
    let mut serve = build_holdfast_command();
    serve.args(["serve", "--listen", "127.0.0.1:0", "--data-dir"]).arg(data_dir.path());
    let stderr = run_expecting_failure(serve.env("HOLDFAST_POSTGRES_BIN", data_dir.path())).await;
    assert!(stderr.contains("apt-get install postgresql"), "{stderr}");
}
