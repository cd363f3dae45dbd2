//! The service and `holdfast token` on a database that `DATABASE_URL` specifies.

use futures_util::future::join_all;

use super::{run_expecting_failure, run_expecting_success};
use crate::support::*;

#[tokio::test]
async fn concurrent_starts_migrate_once_and_create_nothing_in_the_public_schema() {
    let database = TestDatabase::new().await;
    database
        .execute("CREATE TABLE token (application_column text); CREATE TABLE _sqlx_migrations (application_column text)")
        .await;
    let public_object_count_sql = "SELECT (SELECT count(*) FROM pg_class WHERE relnamespace = 'public'::regnamespace)
                        + (SELECT count(*) FROM pg_proc WHERE pronamespace = 'public'::regnamespace)";
    let count_before = database.query_i64(public_object_count_sql).await;

    let url = database.url();
    let instances = join_all((0..4).map(|_| Instance::start(&url))).await;

    instances[0].admin().post_empty(&build_lock_path(1)).await.expect_ok();
    for instance in &instances {
        instance.build_anonymous_client().get("/readyz").await.expect_ok();
        assert_eq!(
            instance.admin().get(&build_lock_path(1)).await.expect_ok()["lockedBy"],
            "admin"
        );
    }
    assert_eq!(database.query_i64(public_object_count_sql).await, count_before);
}

#[tokio::test]
async fn role_without_create_privilege_needs_only_to_own_the_holdfast_schema() {
    let database = TestDatabase::new().await;
    let name = &database.name;
    database.execute(&format!("ALTER DATABASE {name} OWNER TO postgres")).await;
    let stderr = run_expecting_failure(&mut Instance::build_command(&database.url())).await;
    assert!(stderr.contains("CREATE SCHEMA holdfast AUTHORIZATION"), "{stderr}");

    database.execute(&format!("CREATE SCHEMA holdfast AUTHORIZATION {name}")).await;
    Instance::start(&database.url())
        .await
        .admin()
        .post_empty(&build_lock_path(1))
        .await
        .expect_ok();
}

#[tokio::test]
async fn tokens_are_managed_in_the_database_and_stored_as_hashes() {
    let database = TestDatabase::new().await;
    let service = Instance::spawn(
        Instance::build_command(&database.url()).env_remove("HOLDFAST_ADMIN_TOKEN"),
    )
    .await;
    assert!(service.banner.contains("holdfast token create"), "{}", service.banner);
    let run_token_command = async |args: &[&str]| {
        run_expecting_success(
            build_holdfast_command().env("DATABASE_URL", database.url()).arg("token").args(args),
        )
        .await
    };

    let secret = run_token_command(&["create", "ops", "admin"]).await.trim().to_owned();
    let ops_client = service.with_token(&secret);
    assert_eq!(ops_client.get("/v1/me").await.expect_ok()["name"], "ops");
    let token_table = run_token_command(&["list"]).await;
    assert!(token_table.contains("ops") && !token_table.contains(&secret), "{token_table}");
    let matching_hash_count_sql =
        format!("SELECT count(*) FROM holdfast.token WHERE secret_hash = sha256('{secret}')");
    assert_eq!(database.query_i64(&matching_hash_count_sql).await, 1);

    run_token_command(&["create", "temp", "viewer", "--expires-in", "90d"]).await;
    let expiring_token = &ops_client.get("/v1/admin/tokens").await.expect_data()[1];
    let lifetime_minutes = (parse_unix_millis(&expiring_token["expiresAt"])
        - parse_unix_millis(&expiring_token["createdAt"])
        + MINUTE_MS / 2)
        / MINUTE_MS;
    assert_eq!(lifetime_minutes, 90 * 24 * 60);
    let token_table = run_token_command(&["list"]).await;
    assert!(
        token_table.contains("never")
            && token_table.contains(expiring_token["expiresAt"].as_str().unwrap())
    );

    run_token_command(&["revoke", "1"]).await;
    wait_until("the revoked token is rejected", async || {
        ops_client.get("/v1/me").await.status == 401
    })
    .await;
}
