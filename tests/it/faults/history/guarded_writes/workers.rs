//! The writers of the protected table, and the lock holders that read it.

use std::{ops::RangeInclusive, sync::Arc, time::Duration};

use fastrand::Rng;
use parking_lot::Mutex;
use sqlx::Row;
use tokio::{task::JoinSet, time::sleep};
use tokio_util::sync::CancellationToken;

use super::{
    checker::{CommitAttempt, GuardHistory, LeaseEnd, Observation},
    sql_session::{SqlFailure, SqlSession},
};
use crate::{
    faults::{
        fixture::FaultFixture,
        history::{
            clients::{ClientPool, back_off},
            short_leases::ShortLease,
            tenures::{LeaseMode, Resource, Tenure},
        },
    },
    support::{get_current_time, wait_until},
};

/// No other workload locks these features.
const FEATURE_IDS: RangeInclusive<u8> = 4..=6;
/// No workload locks this feature.
const UNLOCKED_FEATURE_ID: u8 = 0;
const WORKERS_PER_ROLE: usize = 2;

const CREATE_PROTECTED_TABLE: &str = "
    CREATE TABLE protected_rows (feature_id integer NOT NULL);
    CREATE INDEX ON protected_rows (feature_id);
    SELECT holdfast.protect('protected_rows', 'feature_id', on_insert => 'modifyBaseData')";

pub struct GuardWorkload {
    history: Arc<Mutex<GuardHistory>>,
    workers: JoinSet<()>,
    stop: CancellationToken,
}

impl GuardWorkload {
    pub async fn start(fixture: &FaultFixture, clients: &Arc<ClientPool>, rng: &mut Rng) -> Self {
        fixture.database.execute(CREATE_PROTECTED_TABLE).await;
        let (history, stop) = (Arc::<Mutex<GuardHistory>>::default(), CancellationToken::new());
        let mut workers = JoinSet::new();
        for role in [Role::LockHolder, Role::WriterWithoutToken, Role::WriterWithToken] {
            for index in 0..WORKERS_PER_ROLE {
                let worker = Worker {
                    index,
                    session: SqlSession::new(fixture.proxy.url()),
                    rng: rng.fork(),
                    history: history.clone(),
                };
                workers.spawn(worker.run_role(role, clients.clone(), stop.clone()));
            }
        }
        Self { history, workers, stop }
    }

    /// Waits until the history contains every kind of event, or a violation. Then stops the workers.
    pub async fn collect_history(self) -> GuardHistory {
        wait_until("the guard's history contains every kind of event", async || {
            let history = self.history.lock();
            history.count_events().iter().all(|&(_, count)| count > 0)
                || history.check_invariants().is_err()
        })
        .await;
        self.stop.cancel();
        self.workers.join_all().await;
        Arc::into_inner(self.history).unwrap().into_inner()
    }
}

#[derive(Clone, Copy)]
enum Role {
    LockHolder,
    WriterWithoutToken,
    WriterWithToken,
}

struct Worker {
    index: usize,
    session: SqlSession,
    rng: Rng,
    history: Arc<Mutex<GuardHistory>>,
}

impl Worker {
    async fn run_role(mut self, role: Role, clients: Arc<ClientPool>, stop: CancellationToken) {
        while !stop.is_cancelled() {
            let feature_id = self.rng.u8(FEATURE_IDS);
            let mode = self.rng.choice([LeaseMode::Shared, LeaseMode::Exclusive]).unwrap();
            let resource = Resource::Feature(feature_id);
            let lease = ShortLease::new(&clients, self.index, resource, mode, &mut self.rng);
            // A failure before the COMMIT or the final read leaves nothing to record or to check.
            if let Role::WriterWithoutToken = role {
                let _ = self.write_without_token(feature_id).await;
            } else if let Some(mut tenure) = lease.acquire(self.rng.u8(..4) == 0).await {
                let _ = match role {
                    Role::LockHolder => self.observe_row_count(feature_id, &tenure).await,
                    _ => self.write_with_token(feature_id, &lease, &mut tenure).await,
                };
                lease.release(&mut tenure).await;
                self.history.lock().tenures.push(tenure);
            }
            back_off().await;
        }
    }

    /// Counts the feature's rows twice during `tenure`, with a pause in which writers may commit.
    async fn observe_row_count(
        &mut self,
        feature_id: u8,
        tenure: &Tenure,
    ) -> Result<(), SqlFailure> {
        let initial_row_count = self.count_rows(feature_id).await?;
        self.pause_randomly(40).await;
        let final_row_count = self.count_rows(feature_id).await?;
        self.history.lock().observations.push(Observation {
            tenure: tenure.clone(),
            initial_row_count,
            final_row_count,
            final_count_received_at: get_current_time(),
        });
        Ok(())
    }

    async fn count_rows(&mut self, feature_id: u8) -> Result<i64, SqlFailure> {
        // A standby may still be replaying commits from before the tenure, so its count is discarded.
        let sql = format!(
            "SELECT count(*) FROM protected_rows WHERE feature_id = {feature_id}
             HAVING current_setting('transaction_read_only') = 'off'"
        );
        let rows = self.session.execute(&sql).await?;
        rows.first().map(|row| row.get(0)).ok_or(SqlFailure::Unavailable)
    }

    /// Inserts a row and pauses before the commit, so that another process may lock the feature.
    async fn write_without_token(&mut self, feature_id: u8) -> Result<(), SqlFailure> {
        self.begin_transaction().await?;
        self.insert_row(feature_id).await?;
        self.pause_randomly(80).await;
        self.commit_and_record(None).await;
        Ok(())
    }

    /// Inserts a row under the fencing token of `tenure`. In some transactions, the lease expires
    /// or is released before the commit.
    async fn write_with_token(
        &mut self,
        feature_id: u8,
        lease: &ShortLease<'_>,
        tenure: &mut Tenure,
    ) -> Result<(), SqlFailure> {
        let token = tenure.fencing_token.unwrap();
        self.begin_transaction().await?;
        if tenure.mode == LeaseMode::Exclusive {
            let sql = format!("SELECT holdfast.guard('{feature_id}', 'modifyBaseData', {token})");
            self.session.execute(&sql).await?;
            self.insert_row(feature_id).await?;
        } else {
            // The shared lock is on a calculation's source, and the result goes to another feature.
            self.insert_row(UNLOCKED_FEATURE_ID).await?;
            let sql = format!("SELECT holdfast.require_locks(ARRAY['{feature_id}'], {token})");
            self.session.execute(&sql).await?;
        }

        let mut lease_end = LeaseEnd::Expiry(tenure.end);
        match self.rng.u8(..10) {
            0 => {
                let time_to_expiry = (tenure.end - get_current_time()).to_std().unwrap_or_default();
                sleep(time_to_expiry).await;
            }
            1 | 2 => {
                let is_acknowledged = lease.release(tenure).await;
                if is_acknowledged {
                    lease_end = LeaseEnd::Release(get_current_time());
                }
            }
            _ => {}
        }
        self.pause_randomly(40).await;
        self.commit_and_record(Some(lease_end)).await;
        Ok(())
    }

    async fn begin_transaction(&mut self) -> Result<(), SqlFailure> {
        let level = match self.rng.u8(..8) {
            0 => "SERIALIZABLE",
            1 => "REPEATABLE READ",
            _ => "READ COMMITTED",
        };
        self.session.execute(&format!("BEGIN ISOLATION LEVEL {level}")).await.map(drop)
    }

    /// Sometimes also fires the deferred triggers early, as Django does. That must not replace the
    /// check at commit.
    async fn insert_row(&mut self, feature_id: u8) -> Result<(), SqlFailure> {
        self.session.execute(&format!("INSERT INTO protected_rows VALUES ({feature_id})")).await?;
        if self.rng.u8(..4) == 0 {
            self.session.execute("SET CONSTRAINTS ALL IMMEDIATE").await?;
        }
        Ok(())
    }

    async fn commit_and_record(&mut self, token_lease_end: Option<LeaseEnd>) {
        let sent_at = get_current_time();
        let result = self.session.execute("COMMIT").await.map(drop);
        self.history.lock().commits.push(CommitAttempt { sent_at, token_lease_end, result });
    }

    async fn pause_randomly(&mut self, max_millis: u64) {
        sleep(Duration::from_millis(self.rng.u64(1..=max_millis))).await;
    }
}
