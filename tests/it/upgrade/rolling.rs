//! A rolling upgrade: the binary of release 0.1.0 serves writes while a new instance starts.

use futures_util::future::join_all;
use nix::sys::signal::Signal;
use tokio::process::Command;

use crate::{process::run_expecting_failure, support::*};

const WRITER_COUNT: i64 = 8;

#[tokio::test]
#[ignore = "needs the binary that scripts/build-released builds"]
async fn old_instance_writes_nothing_after_the_upgrade() {
    let database = TestDatabase::new().await;
    let mut old_command =
        Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/target/released/debug/holdfast"));
    let new_command = Instance::build_command(&database.url());
    old_command.arg("serve").env_clear().kill_on_drop(true);
    old_command
        .envs(new_command.as_std().get_envs().filter_map(|(name, value)| Some((name, value?))));
    let mut old_instance = Instance::spawn(&mut old_command).await;
    let client = old_instance.admin();

    // Each writer writes until it is refused, and returns how many writes were acknowledged.
    let stealing = join_all((0..WRITER_COUNT).map(async |id| {
        let mut count = 0;
        while client.acquire(id, &format!("onBehalfOf={}&steal=true", count + 1)).await.status
            == 200
        {
            count += 1;
        }
        count
    }));
    let granting = join_all((0..WRITER_COUNT).map(async |id| {
        let (job, mut count) = (Job::new(&client, &id.to_string()), 0);
        while job.acquire(&[exclusive(&format!("{id}-{count}"))]).await.status == 200 {
            count += 1;
        }
        count
    }));
    let upgrading = async {
        let count_stolen =
            "SELECT count(*) FROM holdfast.curation_lock WHERE stolen_from IS NOT NULL";
        wait_until("every writer has stolen a lock", async || {
            database.query_i64(count_stolen).await == WRITER_COUNT
        })
        .await;
        Instance::start(&database.url()).await
    };
    let (steals, grants, new_instance) =
        await_with_timeout(async { tokio::join!(stealing, granting, upgrading) }).await;

    client.get("/readyz").await.expect_error(503, "DATABASE_UNAVAILABLE");
    client.acquire(0, "steal=true").await.expect_error(503, "DATABASE_UNAVAILABLE");
    old_instance.stop(Signal::SIGTERM).await;
    let admin = new_instance.admin();
    for (id, (steals, grants)) in (0..).zip(steals.into_iter().zip(grants)) {
        assert_eq!(admin.get_lock(id).await["lockedBy"], steals.to_string());
        assert_eq!(Job::new(&admin, &id.to_string()).release_all().await, 4 * grants);
    }
    assert!(run_expecting_failure(&mut old_command).await.contains("cannot migrate"));
    admin.acquire(0, "steal=true").await.expect_ok();
}
