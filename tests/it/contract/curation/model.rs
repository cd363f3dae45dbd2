//! Sends random curation requests through two instances, and compares each response and the
//! resulting locks with an in-memory model.

use std::collections::BTreeMap;

use fastrand::Rng;
use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::*;

const DATASETS_PER_SEED: i64 = 4;

/// The expected locks for one seed. Each seed has its own datasets and runs, so the requests of all
/// seeds can be batched together without conflicts.
struct Model {
    seed: i64,
    random: Rng,
    held: BTreeMap<i64, Holds>,
}

impl Model {
    fn get_dataset_ids(&self) -> std::ops::Range<i64> {
        self.seed * DATASETS_PER_SEED..(self.seed + 1) * DATASETS_PER_SEED
    }

    /// Performs one random action, and returns its description, actual outcome and expected
    /// outcome.
    async fn run_random_action(
        &mut self,
        client: &Client,
        database: &TestDatabase,
    ) -> (String, Value, Value) {
        let id = self.random.i64(self.get_dataset_ids());
        let holder = self.random.choice([0, 0, 0, 1, 2]).unwrap();
        let run = self.seed as u32 * 2 + self.random.u32(..2);
        let selector = HoldSelector::choose_random(&mut self.random, run);
        let mut query = format!("onBehalfOf={holder}{}", selector.to_query_suffix());
        let seen_at = self.random.choice([DISTANT_PAST, DISTANT_FUTURE, DISTANT_FUTURE]).unwrap();
        let before = self.held.get(&id).copied();
        let is_owner = before.is_some_and(|holds| holds.is_owned_by(holder, selector));

        let (action, actual, expected) = match self.random.u8(..26) {
            0..10 => {
                let (run, steal) =
                    (choose_acquired_hold(&mut self.random, run), self.random.u8(..3) == 0);
                let if_held_by = (steal && self.random.bool()).then(|| self.random.u32(..3));
                query = format!(
                    "onBehalfOf={holder}&steal={steal}&ttlMinutes={}",
                    self.random.u8(10..)
                );
                query += &build_acquire_suffix(run);
                query.extend(steal.then(|| format!("&seenAt={seen_at}")));
                query.extend(if_held_by.map(|name| format!("&ifHeldBy={name}")));
                let may_steal = steal
                    && seen_at == DISTANT_FUTURE
                    && if_held_by.is_none_or(|name| before.is_some_and(|holds| holds.name == name));
                let after = Holds::acquire(before, holder, run, may_steal);
                self.held.extend(after.map(|holds| (id, holds)));
                let reply = client.acquire(id, &query).await;
                ("acquire", json!(reply.status), json!(if after.is_some() { 200 } else { 409 }))
            }
            10..13 => {
                query += &format!(
                    "&idleSeconds={}&ttlMinutes={}",
                    self.random.u8(..2),
                    self.random.u8(10..)
                );
                let status = client.refresh(id, &query).await.status;
                ("refresh", json!(status), json!(if is_owner { 200 } else { 409 }))
            }
            13..16 => {
                self.remove_holds(selector, |dataset_id, holds| {
                    dataset_id == id && holds.name == holder
                });
                ("release", json!(client.release(id, &query).await), json!(is_owner))
            }
            16 => {
                let released_ids = self.remove_holds(selector, |_, holds| holds.name == holder);
                let expected = self
                    .get_dataset_ids()
                    .map(|id| (id.to_string(), released_ids.contains(&id)))
                    .collect();
                let reply =
                    client.post_bulk(&format!("/release?{query}"), self.get_dataset_ids()).await;
                ("release all", reply.expect_data(), expected)
            }
            17 => {
                let released_ids = self.remove_holds(HoldSelector::Run(run), |_, _| true);
                let reply = client.post_empty(&format!("/v1/runs/{run}/release")).await;
                ("release run", reply.expect_data(), json!(released_ids))
            }
            18 => {
                let reply = client.delete(&format!("/v1/admin/datasets/{id}/curation/lock")).await;
                (
                    "force-release",
                    reply.expect_ok()["released"].take(),
                    json!(self.held.remove(&id).is_some()),
                )
            }
            19 => {
                query = format!("lockedBy={holder}&seenAt={seen_at}");
                let is_selected =
                    |_: &i64, holds: &mut Holds| holds.name == holder && seen_at == DISTANT_FUTURE;
                let released = BTreeMap::from_iter(self.held.extract_if(.., is_selected));
                let ids = Vec::from_iter(self.get_dataset_ids());
                let path = format!("{BULK_FORCE_RELEASE}?{query}");
                let results = client.post(&path, json!({"datasetIds": ids})).await.expect_data();
                let actual = ids.iter().map(|id| results[id.to_string()]["released"].clone());
                let expected = ids.iter().map(|id| released.contains_key(id));
                ("force-release all", actual.collect(), expected.collect())
            }
            20..23 => {
                query = format!("username={holder}{}", selector.to_query_suffix());
                let own_lock = before.filter(|holds| holds.name == holder);
                let selects_run = matches!(selector, HoldSelector::Run(_) | HoldSelector::Job);
                let expected = json!({
                    "held": is_owner || selector == HoldSelector::ByName && own_lock.is_some(),
                    "heldByOther": before != own_lock,
                    "heldByOwnRun": own_lock.is_some_and(|holds| holds.run.is_some()) && !(selects_run && is_owner),
                });
                let reply = client.get(&format!("{}/held?{query}", build_lock_path(id))).await;
                ("held", reply.expect_ok(), expected)
            }
            _ if before.is_some_and(|holds| holds.in_person && holds.run.is_some()) => {
                let (selector, expired_column) = match self.random.bool() {
                    true => (HoldSelector::Person, "person_expires_at"),
                    false => (HoldSelector::Job, "run_expires_at"),
                };
                let assignments = format!("SET {expired_column} = '2000-01-01'");
                database
                    .execute(&format!(
                        "UPDATE holdfast.curation_lock {assignments} WHERE dataset_id = {id}"
                    ))
                    .await;
                self.remove_holds(selector, |dataset_id, _| dataset_id == id);
                ("expire one hold", client.get_lock(id).await["locked"].take(), json!(true))
            }
            _ => {
                expire_leases(database, "curation_lock", &format!("dataset_id = {id}")).await;
                self.held.remove(&id);
                ("expire", client.get_lock(id).await, build_unlocked_dataset(id))
            }
        };
        (format!("{action} {id} {query}"), actual, expected)
    }

    /// Removes the selected hold from the matching locks, and returns the datasets that had it.
    fn remove_holds(
        &mut self,
        selector: HoldSelector,
        matches: impl Fn(i64, Holds) -> bool,
    ) -> Vec<i64> {
        let has_selected_hold = |&id: &i64, holds: &mut Holds| {
            matches(id, *holds) && holds.is_owned_by(holds.name, selector)
        };
        let affected = Vec::from_iter(self.held.extract_if(.., has_selected_hold));
        self.held.extend(
            affected.iter().filter_map(|&(id, holds)| Some((id, holds.remove_hold(selector)?))),
        );
        affected.into_iter().map(|(id, _)| id).collect()
    }

    fn get_visible_state(&self) -> BTreeMap<i64, Holds> {
        self.held.iter().map(|(&id, holds)| (id, holds.strip_hidden_state())).collect()
    }
}

fn parse_locks(locks: &Value) -> BTreeMap<i64, Holds> {
    let entries = locks.as_object().unwrap().iter();
    entries.map(|(id, lock)| (id.parse().unwrap(), Holds::parse_lock(lock).unwrap())).collect()
}

/// Asserts that no time of a hold that is in both sets of locks has moved earlier.
fn assert_times_not_earlier(previous_locks: &Value, locks: &Value, context: &str) {
    for (id, lock) in locks.as_object().unwrap() {
        let previous = &previous_locks[id];
        for hold in ["personHold", "runHold"] {
            if previous["stolenAt"] != lock["stolenAt"]
                || previous[hold].is_null()
                || lock[hold].is_null()
            {
                continue;
            }
            for field in ["lockedAt", "lastActiveAt", "expiresAt"] {
                let (before, after) = (&previous[hold][field], &lock[hold][field]);
                assert!(parse_time(before) <= parse_time(after), "{context}: {hold}.{field}");
            }
        }
    }
}

#[tokio::test]
async fn random_curation_requests_match_the_model() {
    let (database, instances) = start_two_instances().await;
    let clients = instances.each_ref().map(Instance::admin);
    join_all((0..8).map(async |seed| {
        let mut model = Model { seed, random: Rng::with_seed(seed as u64), held: BTreeMap::new() };
        let mut previous_locks = Value::Null;
        for step in 0..200 {
            let (description, actual, expected) =
                model.run_random_action(&clients[step % 2], &database).await;
            assert_eq!(actual, expected, "seed {seed}, step {step}: {description}");
            let locks = clients[1 - step % 2]
                .post_bulk("/query", model.get_dataset_ids())
                .await
                .expect_data();
            assert_eq!(
                parse_locks(&locks),
                model.get_visible_state(),
                "seed {seed}, step {step}: {description}"
            );
            assert_times_not_earlier(&previous_locks, &locks, &format!("seed {seed}, step {step}"));
            previous_locks = locks;
        }
    }))
    .await;
}
