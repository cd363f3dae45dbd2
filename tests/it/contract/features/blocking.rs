//! Checks every combination of lock type, mode and operation against the `operations` and `check`
//! routes, the SQL guard, and write permits.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use sqlx::PgConnection;

use crate::support::*;

const READ_OPERATIONS: [&str; 2] = ["readFeature", "readObservations"];

/// The operations that each of [`LOCK_TYPES`] blocks, as the manual lists them.
const BLOCKED_OPERATIONS: [&[&str]; 4] = [
    &[
        "modifyBaseData",
        "modifyCalculationData",
        "modifyTypeSpecificData",
        "modifySpatialData",
        "approveFeature",
        "commentFeature",
        "deleteFeature",
    ],
    &[
        "modifyObservation",
        "approveObservations",
        "commentObservation",
        "deleteObservation",
        "deleteFeature",
    ],
    &["deleteObservation", "deleteFeature"],
    &["createObservation", "deleteFeature"],
];

pub fn blocks_operation(lock_type: &str, operation: &str) -> bool {
    let mut rules = LOCK_TYPES.into_iter().zip(BLOCKED_OPERATIONS);
    rules.any(|(rule_type, operations)| rule_type == lock_type && operations.contains(&operation))
}

fn list_operations() -> BTreeSet<&'static str> {
    BLOCKED_OPERATIONS.concat().into_iter().chain(READ_OPERATIONS).collect()
}

pub fn iter_types_and_modes() -> impl Iterator<Item = (&'static str, &'static str)> {
    LOCK_TYPES.into_iter().flat_map(|lock_type| MODES.map(|mode| (lock_type, mode)))
}

/// Builds the verdict on every operation for a caller that `locks` apply to. Each lock is an
/// object with a `type` and an `expiresAt`, as an acquire returns it.
pub fn build_verdicts(locks: &[Value]) -> Value {
    let build_verdict = |operation| {
        let is_blocking =
            |lock: &&Value| blocks_operation(lock["type"].as_str().unwrap(), operation);
        let blocking_locks = Vec::from_iter(locks.iter().filter(is_blocking));
        let blocked_by = LOCK_TYPES
            .into_iter()
            .filter(|lock_type| blocking_locks.iter().any(|lock| lock["type"] == *lock_type));
        // The API's timestamps have a fixed width, so they sort chronologically as strings.
        let blocked_until =
            blocking_locks.iter().map(|lock| lock["expiresAt"].as_str().unwrap()).max();
        json!({
            "allowed": blocking_locks.is_empty(),
            "blockedBy": Vec::from_iter(blocked_by),
            "blockedUntil": blocked_until,
        })
    };
    list_operations().into_iter().map(|operation| (operation, build_verdict(operation))).collect()
}

/// The process that wants to perform an operation. The default is an anonymous one.
#[derive(Clone, Copy, Default)]
struct Requester {
    /// Identifies it to the REST routes.
    process: Option<&'static str>,
    /// Identifies it to the SQL guard.
    fencing_token: Option<i64>,
}

impl Requester {
    /// The process `holder`, which was granted `lock`.
    fn from_holders_lock(lock: &Value) -> Self {
        Self { process: Some("holder"), fencing_token: lock["fencingToken"].as_i64() }
    }
}

struct VerdictChecker {
    client: Client,
    application: PgConnection,
}

impl VerdictChecker {
    async fn new(database: &TestDatabase, service: &Instance) -> Self {
        Self { client: service.admin(), application: database.connect().await }
    }

    /// Asserts that `operations`, `check` and the guard all apply exactly `locks` to `requester`,
    /// for every operation on the feature `well`.
    async fn assert_blocked_by(&mut self, requester: Requester, locks: &[Value]) {
        let Requester { process, fencing_token } = requester;
        let verdicts = build_verdicts(locks);
        let path = format!("/v1/features/well/operations?process={}", process.unwrap_or_default());
        assert_eq!(
            self.client.get(&path).await.expect_ok(),
            json!({"featureId": "well", "operations": verdicts})
        );

        let allowed = json!({"allowed": true, "blockedBy": [], "blockedUntil": null});
        for (operation, verdict) in verdicts.as_object().unwrap() {
            let body = json!({"featureIds": ["unlocked", "well"], "operation": operation, "process": process});
            let reply = self.client.post(&format!("{FEATURE_LOCKS}/check"), body).await;
            assert_eq!(reply.expect_data(), json!({"unlocked": allowed, "well": verdict}));

            let expected = if verdict["allowed"] == true { Ok(()) } else { sql_error("HF001") };
            let outcome = call_guard(&mut self.application, "well", operation, fencing_token).await;
            assert_eq!(outcome, expected, "{operation}");
        }
    }
}

/// Acquires `entry`, and returns the granted locks.
async fn acquire_locks(job: &Job, entry: Value) -> Vec<Value> {
    as_array(&job.acquire(&[entry]).await.expect_data()).to_vec()
}

#[tokio::test]
async fn lock_blocks_the_operations_of_its_type_for_everyone_but_an_exclusive_holder() {
    let (database, service) = start_service().await;
    let mut checker = VerdictChecker::new(&database, &service).await;
    let holder = Job::new_as_admin(&service, "holder");
    let other_process = Requester { process: Some("other"), fencing_token: None };
    assert_eq!(list_operations().len(), 14);

    for (lock_type, mode) in iter_types_and_modes() {
        let locks = acquire_locks(&holder, typed_lock("well", lock_type, mode)).await;
        checker.assert_blocked_by(Requester::default(), &locks).await;
        checker.assert_blocked_by(other_process, &locks).await;
        let blocking_the_holder = if mode == "exclusive" { &[] } else { &locks[..] };
        checker
            .assert_blocked_by(Requester::from_holders_lock(&locks[0]), blocking_the_holder)
            .await;
        holder.release_all().await;
    }
}

#[tokio::test]
async fn exclusive_lock_exempts_its_holder_from_its_shared_locks_on_the_same_feature() {
    let (database, service) = start_service().await;
    let mut checker = VerdictChecker::new(&database, &service).await;
    let holder = Job::new_as_admin(&service, "holder");
    let mut locks = acquire_locks(&holder, shared("well")).await;
    let requester = Requester::from_holders_lock(&locks[0]);
    holder.acquire_one(exclusive("spring")).await;
    checker.assert_blocked_by(requester, &locks).await;

    locks.extend(
        acquire_locks(&holder, typed_lock("well", "observationCreation", "exclusive")).await,
    );
    checker.assert_blocked_by(requester, &[]).await;
    checker.assert_blocked_by(Requester::default(), &locks).await;
}

#[tokio::test]
async fn blocked_until_is_the_expiry_of_the_last_lock_that_blocks_that_operation() {
    let (database, service) = start_service().await;
    let mut checker = VerdictChecker::new(&database, &service).await;
    let acquire_for_minutes = async |process, lock_type, minutes: i64| {
        let job = Job::new_as_admin(&service, process).with_body_field("ttlMinutes", minutes);
        acquire_locks(&job, typed_lock("well", lock_type, "shared")).await.remove(0)
    };
    let locks = [
        acquire_for_minutes("edit", "featureData", 10).await,
        acquire_for_minutes("review", "observationModification", 20).await,
        acquire_for_minutes("export", "observationDeletion", 1440).await,
        acquire_for_minutes("second-edit", "featureData", 15).await,
    ];
    let [edit, review, export, second_edit] = locks.each_ref().map(|lock| &lock["expiresAt"]);
    // Neither a permit nor a lock on another feature counts, although both expire last.
    let unrelated = [permit("well", "createObservation"), exclusive("spring")];
    Job::new_as_admin(&service, "unrelated")
        .with_body_field("ttlMinutes", 2880)
        .acquire(&unrelated)
        .await
        .expect_ok();

    let get_blocked_until = async |operation: &str| {
        let mut body = service.admin().get("/v1/features/well/operations").await.expect_ok();
        body["operations"][operation].get_mut("blockedUntil").expect("a blockedUntil field").take()
    };
    for (operation, expected) in [
        ("modifyBaseData", second_edit),
        ("modifyObservation", review),
        ("deleteObservation", export),
        ("deleteFeature", export),
        ("createObservation", &Value::Null),
        ("readFeature", &Value::Null),
    ] {
        assert_eq!(&get_blocked_until(operation).await, expected, "{operation}");
    }
    checker.assert_blocked_by(Requester::default(), &locks).await;

    Job::new_as_admin(&service, "second-edit").release_all().await;
    expire_leases(&database, "feature_lock", "process = 'export'").await;
    assert_eq!(&get_blocked_until("modifyBaseData").await, edit);
    assert_eq!(&get_blocked_until("deleteFeature").await, review);
    checker.assert_blocked_by(Requester::default(), &locks[..2]).await;
}

#[tokio::test]
async fn permit_conflicts_only_with_the_lock_types_that_block_its_operation() {
    let (_database, service) = start_service().await;
    let (job, writer) = (Job::new_as_admin(&service, "job"), Job::new_as_admin(&service, "writer"));
    for operation in list_operations() {
        writer.acquire_one(permit("well", operation)).await;
        for (lock_type, mode) in iter_types_and_modes() {
            let entries = [typed_lock("well", lock_type, mode)];
            if blocks_operation(lock_type, operation) {
                assert_eq!(job.expect_conflicts(&entries).await, ["well: permits"]);
            } else {
                job.acquire(&entries).await.expect_ok();
                job.release_all().await;
            }
        }
        writer.release_all().await;
    }
}

#[tokio::test]
async fn lock_is_granted_during_a_guarded_transaction_and_fails_its_commit_if_it_blocks_it() {
    let (database, service) = start_service().await;
    let (job, mut application) = (Job::new_as_admin(&service, "job"), database.connect().await);
    for operation in list_operations() {
        for (lock_type, mode) in iter_types_and_modes() {
            execute_sql(&mut application, "BEGIN").await;
            call_guard(&mut application, "well", operation, None).await.unwrap();
            job.acquire_one(typed_lock("well", lock_type, mode)).await;

            let is_blocked = blocks_operation(lock_type, operation);
            let expected = if is_blocked { sql_error("HF001") } else { Ok(()) };
            let outcome = try_sql(&mut application, "COMMIT").await;
            assert_eq!(outcome, expected, "{operation} under {mode} {lock_type}");
            job.release_all().await;
        }
    }
}
