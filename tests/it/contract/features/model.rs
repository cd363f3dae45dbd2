//! Sends random feature lock requests through two instances, interleaved with an application's
//! guarded transactions, and compares every outcome with an in-memory model.
//!
//! The model's acquire never looks at the open transaction, because only leases block locks. The
//! transaction's writes are checked when they are guarded, and again at `COMMIT`.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
};

use fastrand::Rng;
use futures_util::future::join_all;
use serde_json::{Value, json};
use sqlx::PgConnection;

use super::blocking::{blocks_operation, build_verdicts};
use crate::support::*;

const SEED_COUNT: u64 = 8;
const STEPS_PER_SEED: usize = 200;
const WRITE_OPERATIONS: [&str; 4] =
    ["modifyBaseData", "deleteObservation", "createObservation", "deleteFeature"];
/// Stands for every expiry, since the model has no clock.
const ANY_TIME: &str = "a timestamp";

/// Identifies one lock or permit.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct LockKey {
    feature: String,
    process: String,
    /// A lock's type, or a permit's operation.
    kind: &'static str,
}

impl LockKey {
    fn is_permit(&self) -> bool {
        WRITE_OPERATIONS.contains(&self.kind)
    }
}

#[derive(Clone, Copy, Debug)]
struct Grant {
    exclusive: bool,
    fencing_token: i64,
}

/// What the application's open transaction has guarded.
#[derive(Clone, Debug, Default)]
struct GuardedTransaction {
    /// Pairs of a feature and an operation.
    writes: BTreeSet<(String, &'static str)>,
    /// The token that was given for each feature. All writes of that feature count as its holder's.
    fencing_tokens: BTreeMap<String, i64>,
}

/// The live locks and permits, and the rules that follow from them.
#[derive(Debug, Default)]
struct LockTable {
    grants: BTreeMap<LockKey, Grant>,
}

impl LockTable {
    fn iter_feature(&self, feature: &str) -> impl Iterator<Item = (&LockKey, &Grant)> {
        self.grants.iter().filter(move |(key, _)| key.feature == feature)
    }

    /// Removes the matching grants, and returns their number.
    fn remove_where(&mut self, matches: impl Fn(&LockKey) -> bool) -> usize {
        self.grants.extract_if(.., |key, _| matches(key)).count()
    }

    /// Returns the grant that a request for `key` only refreshes: one in the same or a stronger mode.
    fn find_sufficient_grant(&self, key: &LockKey, exclusive: bool) -> Option<Grant> {
        self.grants.get(key).filter(|grant| grant.exclusive || !exclusive).copied()
    }

    /// Returns the process that holds `fencing_token` on `feature`, or `None` if it is not live.
    fn find_token_holder(&self, feature: &str, fencing_token: i64) -> Option<&str> {
        let (key, _) =
            self.iter_feature(feature).find(|(_, grant)| grant.fencing_token == fencing_token)?;
        Some(&key.process)
    }

    /// Returns the types of the locks on `feature` that apply to `process`. None applies to a
    /// process with an exclusive lock on it. Otherwise all do, including its own shared locks.
    fn list_applicable_types(&self, feature: &str, process: Option<&str>) -> Vec<&'static str> {
        let is_exempt = self
            .iter_feature(feature)
            .any(|(key, grant)| grant.exclusive && Some(key.process.as_str()) == process);
        let locks = self.iter_feature(feature).filter(|(key, _)| !is_exempt && !key.is_permit());
        locks.map(|(key, _)| key.kind).collect()
    }

    fn is_blocked(&self, feature: &str, process: Option<&str>, operation: &str) -> bool {
        let lock_types = self.list_applicable_types(feature, process);
        lock_types.into_iter().any(|lock_type| blocks_operation(lock_type, operation))
    }

    fn can_grant(&self, requested: &LockKey, exclusive: bool) -> bool {
        if self.find_sufficient_grant(requested, exclusive).is_some() {
            return true;
        }
        if requested.is_permit() {
            return !self.is_blocked(&requested.feature, Some(&requested.process), requested.kind);
        }
        let is_conflicting = |(key, grant): (&LockKey, &Grant)| match key.is_permit() {
            true => blocks_operation(requested.kind, key.kind),
            false => exclusive || grant.exclusive,
        };
        !self
            .iter_feature(&requested.feature)
            .filter(|(key, _)| key.process != requested.process)
            .any(is_conflicting)
    }

    /// Returns the outcome of checking `transaction` now. `HF002` takes precedence over `HF001`.
    fn validate_transaction(&self, transaction: &GuardedTransaction) -> SqlOutcome {
        let mut holders = BTreeMap::new();
        for (feature, &fencing_token) in &transaction.fencing_tokens {
            let Some(holder) = self.find_token_holder(feature, fencing_token) else {
                return sql_error("HF002");
            };
            holders.insert(feature, holder);
        }
        let is_blocked = transaction.writes.iter().any(|(feature, operation)| {
            self.is_blocked(feature, holders.get(feature).copied(), operation)
        });
        if is_blocked { sql_error("HF001") } else { Ok(()) }
    }

    fn build_feature_status(&self, feature: &str) -> Value {
        let count_locks = |lock_type, exclusive| {
            let grants = self.iter_feature(feature);
            grants
                .filter(|(key, grant)| key.kind == lock_type && grant.exclusive == exclusive)
                .count()
        };
        let counts = LOCK_TYPES
            .map(|lock_type| [count_locks(lock_type, false), count_locks(lock_type, true)]);
        let mut status = build_status(feature, counts);
        status["writing"] = self.iter_feature(feature).any(|(key, _)| key.is_permit()).into();
        status
    }
}

/// The random actions of one seed. Each seed has its own three features and three processes, so
/// the requests of all seeds can be batched together without conflicts.
struct Simulation {
    seed: u64,
    step: usize,
    random: Rng,
    locks: LockTable,
    /// The greatest fencing token granted so far.
    max_fencing_token: i64,
    /// Every feature and token that has been granted, whether or not it is still live.
    granted_tokens: Vec<(String, i64)>,
    /// The application's connection, which is always in a transaction.
    application: PgConnection,
    transaction: GuardedTransaction,
    /// The cases that have occurred, from which the test shows that it is not vacuous.
    covered_cases: Vec<String>,
}

impl Simulation {
    async fn new(database: &TestDatabase, seed: u64) -> Self {
        Self {
            seed,
            step: 0,
            random: Rng::with_seed(seed),
            locks: LockTable::default(),
            max_fencing_token: 0,
            granted_tokens: Vec::new(),
            application: open_transaction(database, "").await,
            transaction: GuardedTransaction::default(),
            covered_cases: Vec::new(),
        }
    }

    fn describe_step(&self) -> String {
        format!("seed {}, step {}, {:?}", self.seed, self.step, self.locks)
    }

    /// Chooses one of the seed's three ids that start with `prefix`.
    fn choose_id(&mut self, prefix: &str) -> String {
        format!("{prefix}-{}-{}", self.seed, self.random.u8(..3))
    }

    /// Generates the entries of a request. Also returns each lock or permit that they name, and
    /// whether it is requested exclusively.
    fn generate_entries(&mut self, process: &str) -> (Vec<Value>, BTreeMap<LockKey, bool>) {
        let (mut entries, mut requested) = (Vec::new(), BTreeMap::new());
        for _ in 0..self.random.u8(1..4) {
            let (feature, exclusive) = (self.choose_id("feature"), self.random.u8(..4) == 0);
            let build_key =
                |kind| LockKey { feature: feature.clone(), process: process.into(), kind };
            // A third of the entries are permits.
            if let Some(&operation) = WRITE_OPERATIONS.get(self.random.usize(..12)) {
                entries.push(permit(&feature, operation));
                requested.insert(build_key(operation), false);
                continue;
            }
            // A third of the lock entries have no type, and so name all four.
            let entry_type = LOCK_TYPES.get(self.random.usize(..6));
            let mode = MODES[usize::from(exclusive)];
            entries.push(json!({"featureId": feature, "type": entry_type, "mode": mode}));
            for lock_type in entry_type.map_or(&LOCK_TYPES[..], std::slice::from_ref) {
                *requested.entry(build_key(lock_type)).or_default() |= exclusive;
            }
        }
        (entries, requested)
    }

    /// Chooses a token for `feature`: usually a live one, and otherwise any that it has had. A
    /// transaction acts as one holder of a feature, so it repeats a token that it has given.
    fn choose_fencing_token(&mut self, feature: &str) -> Option<i64> {
        if let Some(&fencing_token) = self.transaction.fencing_tokens.get(feature) {
            return Some(fencing_token);
        }
        let candidates: Vec<_> = if self.random.u8(..5) > 0 {
            self.locks.iter_feature(feature).map(|(_, grant)| grant.fencing_token).collect()
        } else {
            let granted = self.granted_tokens.iter().filter(|(id, _)| id == feature);
            granted.map(|&(_, fencing_token)| fencing_token).collect()
        };
        self.random.choice(candidates)
    }

    async fn acquire_locks(&mut self, job: &Job) {
        let (entries, requested) = self.generate_entries(&job.process);
        let reply = job.acquire(&entries).await;
        if !requested.iter().all(|(key, &exclusive)| self.locks.can_grant(key, exclusive)) {
            reply.expect_error(409, "FEATURE_LOCKED");
            return;
        }
        assert_eq!(reply.status, 200, "{}: {}", self.describe_step(), reply.text);
        let (granted, previous_max_token) = (reply.expect_data(), self.max_fencing_token);
        assert_eq!(as_array(&granted).len(), requested.len());
        for (key, exclusive) in requested {
            let matches_key = |lock: &&Value| {
                lock["featureId"] == key.feature
                    && (lock["type"] == key.kind || lock["operation"] == key.kind)
            };
            let lock = as_array(&granted).iter().find(matches_key).unwrap();
            let fencing_token = lock["fencingToken"].as_i64().unwrap();
            let refreshed = self.locks.find_sufficient_grant(&key, exclusive);
            match refreshed {
                Some(grant) => assert_eq!(fencing_token, grant.fencing_token),
                None => assert!(fencing_token > previous_max_token),
            }
            let grant = refreshed.unwrap_or(Grant { exclusive, fencing_token });
            let mode = if key.is_permit() { "write" } else { MODES[usize::from(grant.exclusive)] };
            assert_eq!(lock["mode"], mode);
            assert_eq!(lock["renewed"], self.locks.grants.contains_key(&key));
            self.max_fencing_token = self.max_fencing_token.max(fencing_token);
            self.granted_tokens.push((key.feature.clone(), fencing_token));
            self.locks.grants.insert(key, grant);
        }
    }

    async fn refresh_locks(&mut self, job: &Job) {
        let (entries, requested) = self.generate_entries(&job.process);
        let lost_count =
            requested.keys().filter(|key| !self.locks.grants.contains_key(key)).count();
        let reply = job.refresh(&entries).await;
        assert_eq!(reply.status, if lost_count == 0 { 200 } else { 409 });
        assert_eq!(reply.body["lost"].as_array().map_or(0, Vec::len), lost_count);
    }

    async fn release_locks(&mut self, job: &Job) {
        let (entries, requested) = self.generate_entries(&job.process);
        let released_count = self.locks.remove_where(|key| requested.contains_key(key));
        assert_eq!(job.release(&entries).await, released_count);
    }

    /// Calls `holdfast.guard` for a random write of `feature`, with or without a token.
    async fn guard_write(&mut self, feature: String) {
        let operation = self.random.choice(WRITE_OPERATIONS).unwrap();
        let given_token = self.choose_fencing_token(&feature).filter(|_| self.random.bool());
        let remembered_token = self.transaction.fencing_tokens.get(&feature).copied();
        let token_argument = given_token.map_or("NULL".into(), |token| token.to_string());
        let sql = format!("SELECT holdfast.guard('{feature}', '{operation}', {token_argument})");
        let call = GuardedTransaction {
            fencing_tokens: given_token
                .or(remembered_token)
                .map(|token| (feature.clone(), token))
                .into_iter()
                .collect(),
            writes: [(feature, operation)].into(),
        };
        self.run_guard_call("guard", &sql, call).await;
    }

    /// Calls `holdfast.require_locks` for `feature`, unless there is no token to give.
    async fn require_locks(&mut self, feature: String) {
        let Some(fencing_token) = self.choose_fencing_token(&feature) else { return };
        let sql = format!("SELECT holdfast.require_locks(ARRAY['{feature}'], {fencing_token})");
        let call = GuardedTransaction {
            writes: BTreeSet::new(),
            fencing_tokens: [(feature, fencing_token)].into(),
        };
        self.run_guard_call("require_locks", &sql, call).await;
    }

    /// Runs `sql`, which guards what `call` describes, in a savepoint. A call that fails is rolled
    /// back, and so are some that succeed: the commit must not check those.
    async fn run_guard_call(&mut self, function: &str, sql: &str, call: GuardedTransaction) {
        execute_sql(&mut self.application, "SAVEPOINT before_guard").await;
        let outcome = try_sql(&mut self.application, sql).await;
        let expected = self.locks.validate_transaction(&call);
        assert_eq!(outcome, expected, "{sql} at {}", self.describe_step());
        self.covered_cases.push(format!("{function}: {outcome:?}"));
        if outcome.is_ok() && self.random.u8(..6) > 0 {
            self.transaction.writes.extend(call.writes);
            self.transaction.fencing_tokens.extend(call.fencing_tokens);
        } else {
            execute_sql(&mut self.application, "ROLLBACK TO before_guard").await;
        }
    }

    async fn commit_transaction(&mut self) {
        let transaction = mem::take(&mut self.transaction);
        let outcome = try_sql(&mut self.application, "COMMIT").await;
        let expected = self.locks.validate_transaction(&transaction);
        assert_eq!(outcome, expected, "COMMIT of {transaction:?} at {}", self.describe_step());
        if !transaction.writes.is_empty() {
            let tokens = if transaction.fencing_tokens.is_empty() { "without" } else { "with" };
            self.covered_cases.push(format!("commit {tokens} a token: {outcome:?}"));
        }
        execute_sql(&mut self.application, "BEGIN").await;
    }

    /// A rollback always succeeds, and the next transaction inherits no write or token from it.
    async fn roll_back_transaction(&mut self) {
        if self.locks.validate_transaction(&mem::take(&mut self.transaction)).is_err() {
            self.covered_cases.push("rollback of a transaction that could not commit".into());
        }
        execute_sql(&mut self.application, "ROLLBACK; BEGIN").await;
    }

    async fn run_random_action(&mut self, client: &Client, database: &TestDatabase) {
        let job = Job::new(client, &self.choose_id("process"));
        let feature = self.choose_id("feature");
        match self.random.u8(..40) {
            0..11 => self.acquire_locks(&job).await,
            11..13 => self.refresh_locks(&job).await,
            13..15 => self.release_locks(&job).await,
            15..19 => {
                let released_count = self.locks.remove_where(|key| key.process == job.process);
                assert_eq!(job.release_all().await, released_count);
            }
            19..21 => {
                let released_count = self.locks.remove_where(|key| key.feature == feature);
                let reply = client.delete(&format!("/v1/admin/features/{feature}/locks")).await;
                assert_eq!(reply.expect_ok()["released"], released_count);
            }
            21..23 => {
                let condition = format!("feature_id = '{feature}' AND process = '{}'", job.process);
                expire_leases(database, "feature_lock", &condition).await;
                self.locks.remove_where(|key| key.feature == feature && key.process == job.process);
            }
            23..33 => self.guard_write(feature).await,
            33..35 => self.require_locks(feature).await,
            35..39 => self.commit_transaction().await,
            _ => self.roll_back_transaction().await,
        }
    }

    async fn assert_statuses_match(&self, client: &Client) {
        let features = [0, 1, 2].map(|number| format!("feature-{}-{number}", self.seed));
        let body = json!({"featureIds": features});
        let mut statuses = client.post(&format!("{FEATURE_LOCKS}/query"), body).await.expect_data();
        assert_eq!(statuses.as_object().unwrap().len(), features.len());
        for feature in &features {
            let expected = self.locks.build_feature_status(feature);
            assert_eq!(
                strip_expiry(statuses[feature].take()),
                expected,
                "{}",
                self.describe_step()
            );
        }
    }

    /// Compares the verdicts for a random feature and process.
    async fn assert_verdicts_match(&mut self, client: &Client) {
        let (feature, process) = (self.choose_id("feature"), self.choose_id("process"));
        let path = format!("/v1/features/{feature}/operations?process={process}");
        let mut verdicts = client.get(&path).await.expect_ok()["operations"].take();
        for verdict in verdicts.as_object_mut().unwrap().values_mut() {
            if verdict["blockedUntil"].is_string() {
                verdict["blockedUntil"] = ANY_TIME.into();
            }
        }
        let lock_types = self.locks.list_applicable_types(&feature, Some(&process));
        let locks =
            lock_types.iter().map(|lock_type| json!({"type": lock_type, "expiresAt": ANY_TIME}));
        assert_eq!(verdicts, build_verdicts(&Vec::from_iter(locks)), "{}", self.describe_step());
    }
}

#[tokio::test]
async fn random_feature_requests_and_guarded_transactions_match_the_model() {
    let (database, instances) = start_two_instances().await;
    let clients = instances.each_ref().map(Instance::admin);
    let simulations = (0..SEED_COUNT).map(async |seed| {
        let mut simulation = Simulation::new(&database, seed).await;
        for step in 0..STEPS_PER_SEED {
            let (writer, reader) = (&clients[step % 2], &clients[1 - step % 2]);
            simulation.step = step;
            simulation.run_random_action(writer, &database).await;
            simulation.assert_statuses_match(reader).await;
            simulation.assert_verdicts_match(reader).await;
        }
        simulation.covered_cases
    });
    let covered_cases = join_all(simulations).await.concat();

    for case in [
        "guard: Ok(())",
        r#"guard: Err("HF001")"#,
        r#"guard: Err("HF002")"#,
        "require_locks: Ok(())",
        r#"require_locks: Err("HF002")"#,
        "commit without a token: Ok(())",
        r#"commit without a token: Err("HF001")"#,
        "commit with a token: Ok(())",
        r#"commit with a token: Err("HF001")"#,
        r#"commit with a token: Err("HF002")"#,
        "rollback of a transaction that could not commit",
    ] {
        let count = covered_cases.iter().filter(|covered| *covered == case).count();
        println!("{count} times: {case}");
        assert!(count > 0, "no seed reached the case `{case}`");
    }
}
