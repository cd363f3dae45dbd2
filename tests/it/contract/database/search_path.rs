//! No routine resolves a name through `search_path`, where another role could shadow it.

use serde_json::json;

use crate::{faults::fixture::routes, support::*};

/// Shadows every built-in function and operator, and the types that holdfast uses. Each shadowing
/// function increments `shadow.call_count` and raises an error. The search path puts them before
/// `pg_catalog`, which is the worst case.
const SHADOW_BUILTINS_SQL: &str = r#"
CREATE SCHEMA shadow;
GRANT USAGE ON SCHEMA shadow TO PUBLIC;
CREATE SEQUENCE shadow.call_count;
GRANT USAGE ON shadow.call_count TO PUBLIC;
DO $do$
DECLARE
    body text := $$ LANGUAGE plpgsql AS 'BEGIN PERFORM pg_catalog.nextval(''shadow.call_count''); RAISE ''shadowing function called''; END'$$;
    builtin record;
BEGIN
    FOR builtin IN SELECT proname, oidvectortypes(proargtypes) AS arguments FROM pg_proc
              WHERE pronamespace = 'pg_catalog'::regnamespace LOOP
        BEGIN
            EXECUTE format('CREATE FUNCTION shadow.%I(%s) RETURNS boolean', builtin.proname, builtin.arguments) || body;
        EXCEPTION WHEN feature_not_supported OR invalid_function_definition THEN
        END;
    END LOOP;
    FOR builtin IN SELECT oprname, oprcode::text, oprleft::regtype, oprright::regtype FROM pg_operator
              WHERE oprleft <> 0 LOOP
        BEGIN
            EXECUTE format('CREATE OPERATOR shadow.%s (FUNCTION = shadow.%s, LEFTARG = %s, RIGHTARG = %s)',
                           builtin.oprname, replace(builtin.oprcode, 'pg_catalog.', ''), builtin.oprleft, builtin.oprright);
        EXCEPTION WHEN undefined_function THEN
        END;
    END LOOP;
    FOR builtin IN SELECT unnest('{text, timestamptz, bytea, record, tid, jsonb, float8, regclass}'::text[]) AS name LOOP
        EXECUTE format('CREATE TYPE shadow.%I AS ENUM ()', builtin.name);
    END LOOP;
    EXECUTE 'CREATE FUNCTION public.cardinality(bigint[]) RETURNS integer' || body;
    EXECUTE format('ALTER DATABASE %I SET search_path = shadow, public, pg_catalog', current_database());
END $do$"#;

#[tokio::test]
async fn no_name_is_resolved_through_the_search_path() {
    let database = TestDatabase::new().await;
    database.execute(SHADOW_BUILTINS_SQL).await;
    let service = Instance::start(&database.url()).await;
    let (admin, job) = (service.admin(), Job::new_as_admin(&service, "job"));

    let mut watch = Watch::open_for_dataset(&service, 1).await;
    admin.acquire(1, "runId=1").await.expect_ok();
    watch.read_until("admin").await;
    admin.acquire(1, "onBehalfOf=bob").await.expect_status(409);
    let token = job.acquire_one(exclusive("well")).await;
    let waiter = Job::new_as_admin(&service, "waiter").enqueue(&[shared("well")]).await;
    call_guard(&mut database.connect().await, "well", "deleteFeature", Some(token)).await.unwrap();
    admin.get("/v1/features/well/operations?onBehalfOf=alice").await.expect_status(403);
    job.release_all().await;
    waiter.await.unwrap().expect_ok();
    for route in routes::list_all_routes() {
        assert!(route.fetch_status_code(&admin).await < 500);
    }
    admin.post("/v1/admin/tokens", json!({"name": "x", "role": "viewer"})).await.expect_status(201);
    let alice = service.create_scoped_client(json!({"datasetIds": [1]})).await;
    alice.get(&build_bulk_path("/active")).await.expect_ok();

    let call_count_sql =
        "SELECT CASE WHEN is_called THEN last_value ELSE 0 END FROM shadow.call_count";
    assert_eq!(database.query_i64(call_count_sql).await, 0);
    // The shadowing functions do work: an unqualified operator calls one.
    let outcome = try_sql(&mut database.connect().await, "SELECT 1 + 1").await;
    assert_eq!((outcome, database.query_i64(call_count_sql).await), (sql_error("P0001"), 1));
}
