//! The check that the guard makes when it is called. `commit.rs` covers the check at commit.

use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, PgConnection, postgres::PgDatabaseError};

use crate::support::*;

const WRITE: &str = "modifyObservation";

/// Runs `sql`, which must fail, and parses the error's `DETAIL`.
pub(super) async fn get_error_detail(connection: &mut PgConnection, sql: &str) -> Value {
    let error = sqlx::raw_sql(AssertSqlSafe(sql)).execute(connection).await.unwrap_err();
    let error = error.into_database_error().unwrap();
    let detail = error.downcast_ref::<PgDatabaseError>().detail().unwrap();
    assert!(!detail.contains('\n'), "{detail}");
    serde_json::from_str(detail).unwrap()
}

#[tokio::test]
async fn guard_rejects_an_expired_or_foreign_token() {
    let (database, service) = start_service().await;
    let mut application = database.connect().await;
    let paused = Job::new_as_admin(&service, "paused").with_body_field("ttlSeconds", 1);
    let old_token = Some(paused.acquire_one(exclusive("well")).await);
    let successor = Job::new_as_admin(&service, "successor").with_body_field("waitSeconds", 60);
    let new_token = Some(successor.acquire_one(exclusive("well")).await);

    assert_eq!(call_guard(&mut application, "well", WRITE, old_token).await, sql_error("HF002"));
    assert_eq!(call_guard(&mut application, "well", WRITE, new_token).await, Ok(()));
    assert_eq!(call_guard(&mut application, "spring", WRITE, new_token).await, sql_error("HF002"));
    expire_leases(&database, "feature_lock", "true").await;
    assert_eq!(call_guard(&mut application, "well", WRITE, new_token).await, sql_error("HF002"));
    assert_eq!(call_guard(&mut application, "well", WRITE, None).await, Ok(()));

    let detail =
        get_error_detail(&mut application, "SELECT holdfast.require_locks('{a}', 7)").await;
    assert_eq!(detail, json!({"featureId": "a", "fencingToken": 7}));
}

#[tokio::test]
async fn guard_rejects_invalid_arguments() {
    let (database, _service) = start_service().await;
    let mut application = database.connect().await;
    for (call, sqlstate) in [
        ("guard('well', 'modify')", "22023"),
        ("guard('well', NULL)", "22023"),
        ("guard(NULL, 'deleteFeature')", "22004"),
        ("guard_all(NULL, 'deleteFeature')", "22004"),
        ("require_locks('{well}', NULL)", "22004"),
        ("find_blocked_features('{well}', 'modify')", "22023"),
    ] {
        let outcome = try_sql(&mut application, &format!("SELECT holdfast.{call}")).await;
        assert_eq!(outcome, sql_error(sqlstate), "{call}");
    }
}

#[tokio::test]
async fn token_is_remembered_for_its_feature_until_the_transaction_ends() {
    let (database, service) = start_service().await;
    let job = Job::new_as_admin(&service, "job");
    let locks = job.acquire(&["well", "spring"].map(exclusive)).await.expect_data();
    let pass_token =
        format!("SELECT holdfast.guard('well', '{WRITE}', {})", locks[0]["fencingToken"]);

    let mut application = open_transaction(&database, &pass_token).await;
    assert_eq!(call_guard(&mut application, "well", "deleteFeature", None).await, Ok(()));
    execute_sql(&mut application, "COMMIT").await;
    assert_eq!(call_guard(&mut application, "well", WRITE, None).await, sql_error("HF001"));

    let mut application = open_transaction(&database, &pass_token).await;
    assert_eq!(call_guard(&mut application, "spring", WRITE, None).await, sql_error("HF001"));

    let mut application = open_transaction(&database, &pass_token).await;
    job.release_all().await;
    assert_eq!(call_guard(&mut application, "well", WRITE, None).await, sql_error("HF002"));
}

#[tokio::test]
async fn guard_never_decides_from_a_stale_snapshot() {
    let (database, service) = start_service().await;
    let job = Job::new_as_admin(&service, "job");
    for level in ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"] {
        let take_snapshot = format!("SET TRANSACTION ISOLATION LEVEL {level}; SELECT 1");
        let begin = async || open_transaction(&database, &take_snapshot).await;
        let guard = async |mut transaction, token| {
            let outcome = call_guard(&mut transaction, "well", WRITE, token).await;
            execute_sql(&mut transaction, "ROLLBACK").await;
            outcome
        };
        let stale_error =
            |sqlstate| sql_error(if level == "READ COMMITTED" { sqlstate } else { "40001" });

        let before_acquire = begin().await;
        let token = Some(job.acquire_one(exclusive("well")).await);
        assert_eq!(guard(before_acquire, None).await, stale_error("HF001"), "{level}");
        assert_eq!(guard(begin().await, None).await, sql_error("HF001"), "{level}");
        assert_eq!(guard(begin().await, token).await, Ok(()), "{level}");

        let before_release = begin().await;
        job.release_all().await;
        assert_eq!(guard(before_release, token).await, stale_error("HF002"), "{level}");
        assert_eq!(guard(begin().await, None).await, Ok(()), "{level}");
    }
}

#[tokio::test]
async fn guard_works_in_a_read_only_transaction() {
    let (database, service) = start_service().await;
    let job = Job::new_as_admin(&service, "job");
    let token =
        job.acquire(&["well", "spring"].map(shared)).await.expect_data()[0]["fencingToken"].take();
    let require_locks = format!("SELECT holdfast.require_locks('{{well,spring}}', {token})");
    for level in ["READ COMMITTED", "REPEATABLE READ"] {
        let begin = format!("SET TRANSACTION ISOLATION LEVEL {level}, READ ONLY; {require_locks}");
        let mut reader = open_transaction(&database, &begin).await;
        assert_eq!(call_guard(&mut reader, "well", "readObservations", None).await, Ok(()));
        assert_eq!(call_guard(&mut reader, "lake", WRITE, None).await, Ok(()));
        assert_eq!(try_sql(&mut reader, "COMMIT").await, Ok(()));
        let mut reader = open_transaction(&database, &begin).await;
        assert_eq!(call_guard(&mut reader, "well", WRITE, None).await, sql_error("HF001"));
    }
    let begin = format!("SET TRANSACTION READ ONLY; {require_locks}");
    let mut reader = open_transaction(&database, &begin).await;
    expire_leases(&database, "feature_lock", "feature_id = 'spring'").await;
    assert_eq!(try_sql(&mut reader, &require_locks).await, sql_error("HF002"));
}

#[tokio::test]
async fn refusal_detail_lists_the_first_hundred_blocked_features() {
    let (database, service) = start_service().await;
    let odd_id = "a \"b\" \\ 'c' {é}";
    let mut entries =
        build_numbered_entries("well-", 120, |id| typed_lock(id, "observationDeletion", "shared"));
    entries.push(typed_lock(odd_id, "observationDeletion", "shared"));
    Job::new_as_admin(&service, "first")
        .with_body_field("ttlSeconds", 60)
        .acquire(&entries)
        .await
        .expect_ok();
    let second = Job::new_as_admin(&service, "second").with_body_field("ttlSeconds", 120);
    let last_blocking = second
        .acquire(&[typed_lock(odd_id, "observationModification", "shared")])
        .await
        .expect_data();
    let third = Job::new_as_admin(&service, "third").with_body_field("ttlSeconds", 86_400);
    third.acquire_one(typed_lock(odd_id, "featureData", "shared")).await;

    let guard = format!(
        "SET TimeZone = 'Asia/Tokyo';
         SELECT holdfast.guard_all(array_agg('well-' || n % 200) || $id${odd_id}$id$::text, 'deleteObservation')
         FROM generate_series(1, 400) n"
    );
    let detail = get_error_detail(&mut database.connect().await, &guard).await;
    assert_eq!(detail["operation"], "deleteObservation");
    assert_eq!(detail["blockedCount"], 121);
    assert_eq!(as_array(&detail["blocked"]).len(), 100);
    let expected = json!({
        "featureId": odd_id, "blockedBy": ["observationModification", "observationDeletion"],
        "blockedUntil": last_blocking[0]["expiresAt"],
    });
    assert_eq!(detail["blocked"][0], expected);
}

#[tokio::test]
async fn find_blocked_features_returns_what_the_guard_would_refuse() {
    let (database, service) = start_service().await;
    let job = Job::new_as_admin(&service, "job");
    let entries = [exclusive("own"), shared("well"), typed_lock("lake", "featureData", "shared")];
    let locks = job.acquire(&entries).await.expect_data();
    let expiry = parse_unix_millis(&locks[0]["expiresAt"]);
    let find_blocked = async |connection: &mut PgConnection| -> Vec<(String, Vec<String>, i64)> {
        let sql =
            "SELECT feature_id, blocked_by, (extract(epoch FROM blocked_until) * 1000)::bigint
                   FROM holdfast.find_blocked_features('{well,own,lake,free,well,NULL}', $1)";
        sqlx::query_as(sql).bind(WRITE).fetch_all(connection).await.unwrap()
    };
    let blocked = |id: &str| (id.into(), vec!["observationModification".into()], expiry);

    let mut application = open_transaction(&database, "SET TRANSACTION READ ONLY").await;
    assert_eq!(find_blocked(&mut application).await, [blocked("own"), blocked("well")]);
    let token = locks[0]["fencingToken"].as_i64();
    call_guard(&mut application, "own", WRITE, token).await.unwrap();
    assert_eq!(find_blocked(&mut application).await, [blocked("well")]);
}
