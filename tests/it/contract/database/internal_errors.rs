//! SQL routines that fail because of a bug, and a race in the token cache.

use futures_util::future::join_all;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn routine_error_is_a_logged_500_only_for_the_requests_that_cause_it() {
    let (database, service) = start_service().await;
    let admin = service.admin();
    let add_failing_checks_sql =
        "ALTER TABLE holdfast.curation_lock ADD CHECK (1000 / (dataset_id % 10) > 0);
               ALTER TABLE holdfast.token ADD CHECK (name <> 'rejected')";
    database.execute(add_failing_checks_sql).await;

    // While the table is locked the requests queue, so they are then sent in shared batches.
    let mut blocker = open_transaction(&database, "LOCK holdfast.curation_lock").await;
    let unblock = async {
        wait_until_blocking(&mut blocker).await;
        execute_sql(&mut blocker, "ROLLBACK").await;
    };
    let (replies, ()) = tokio::join!(join_all((0..40).map(|id| admin.acquire(id, ""))), unblock);
    for (id, reply) in replies.into_iter().enumerate() {
        let body =
            if id % 10 == 0 { reply.expect_error(500, "INTERNAL") } else { reply.expect_ok() };
        assert!(!body.to_string().contains("division"), "{body}");
    }
    let token = json!({"name": "rejected", "role": "viewer"});
    admin.post("/v1/admin/tokens", token).await.expect_error(500, "INTERNAL");
    admin.get("/readyz").await.expect_ok();
    wait_until("the error is logged", async || service.read_log().contains("division by zero"))
        .await;
}

#[tokio::test]
async fn row_with_unexpected_fields_is_a_500_until_a_start_up_reinstalls_the_routine() {
    let (database, service) = start_service().await;
    let lock = service.admin().acquire(1, "").await.expect_ok();
    let add_field_sql = "DO $$ BEGIN EXECUTE replace(
        pg_get_functiondef('holdfast.encode_lock(holdfast.curation_lock, timestamptz)'::regprocedure),
        '(lock).stolen_at', '(lock).stolen_at, 1'); END $$";
    database.execute(add_field_sql).await;
    service.admin().get(&build_lock_path(1)).await.expect_error(500, "INTERNAL");

    Instance::start(&database.url()).await;
    assert_eq!(service.admin().get_lock(1).await, lock);
}

#[tokio::test]
async fn token_created_and_revoked_during_a_token_cache_reload_is_rejected() {
    let (database, service) = start_service().await;
    let build_insert_sql = |name| {
        format!(
            "INSERT INTO holdfast.token (name, role, secret_hash) VALUES ('{name}', 'admin', sha256('{name}'))"
        )
    };
    let get_status_code = async |name| service.with_token(name).get("/v1/me").await.status;
    // The instance's reload blocks on the table lock, so the second token is inserted between two
    // of its reads, however many it makes.
    let mut writer =
        open_transaction(&database, &format!("LOCK holdfast.token; {}", build_insert_sql("kept")))
            .await;
    wait_until_blocking(&mut writer).await;
    execute_sql(
        &mut writer,
        &format!("COMMIT; BEGIN; LOCK holdfast.token; {}", build_insert_sql("revoked")),
    )
    .await;
    wait_until_blocking(&mut writer).await;
    let revoke_sql = "COMMIT; BEGIN; LOCK holdfast.token; DELETE FROM holdfast.token WHERE name = 'revoked'; COMMIT";
    execute_sql(&mut writer, revoke_sql).await;

    let is_cache_current =
        async || get_status_code("kept").await == 200 && get_status_code("revoked").await == 401;
    wait_until("only the kept token works", is_cache_current).await;
}
