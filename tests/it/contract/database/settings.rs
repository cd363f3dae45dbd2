//! Database-level defaults for isolation, time zone, date style and search path.

use futures_util::future::join_all;

use crate::support::*;

#[tokio::test]
async fn database_default_settings_do_not_change_responses() {
    let database = TestDatabase::new().await;
    for setting in [
        "default_transaction_isolation = serializable",
        "timezone = 'Pacific/Chatham'",
        "datestyle = 'German'",
        "search_path = ''",
    ] {
        database.execute(&format!("ALTER DATABASE {} SET {setting}", database.name)).await;
    }
    let url = database.url();
    let instances = join_all([Instance::start(&url), Instance::start(&url)]).await;
    let clients =
        join_all(instances.iter().map(|instance| instance.create_client("server", "admin"))).await;

    for id in 0..10 {
        let acquires = clients.iter().cycle().take(8).enumerate().map(async |(caller, client)| {
            let job = Job::new(client, &caller.to_string());
            let curation_reply = client.acquire(id, &format!("onBehalfOf={caller}")).await;
            [curation_reply.status, job.acquire(&[exclusive(&id.to_string())]).await.status]
        });
        let mut statuses = join_all(acquires).await.concat();
        statuses.sort_unstable();
        assert_eq!(statuses, [&[200; 2][..], &[409; 14]].concat());
    }

    let waiter = Job::new(&clients[0], "waiter").enqueue(&[shared("0")]).await;
    clients[1].delete("/v1/admin/features/0/locks").await.expect_ok();
    waiter.await.unwrap().expect_ok();

    let before_ms = get_database_millis(&database).await;
    let lock = clients[0].acquire(10, "").await.expect_ok();
    assert!(
        (before_ms..=get_database_millis(&database).await)
            .contains(&parse_unix_millis(&lock["lockedAt"]))
    );
}
