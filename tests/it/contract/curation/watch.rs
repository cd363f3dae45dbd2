//! The watch stream of curation locks.

use futures_util::future::join_all;
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tokio::{net::TcpStream, process::Command};

use crate::support::*;

#[tokio::test]
async fn watch_sends_a_snapshot_then_each_change_to_the_watched_datasets() {
    let (_database, [first_instance, second_instance]) = start_two_instances().await;
    let (local_client, remote_client) = (first_instance.admin(), second_instance.admin());
    local_client.post_bulk("", [1, 9]).await.expect_ok();
    let mut watch = Watch::open(&local_client, json!({"datasetIds": [1, 2]})).await;
    assert_eq!(watch.snapshot, local_client.post_bulk("/query", [1, 2]).await.expect_data());

    for writer in [&local_client, &remote_client] {
        // Neither request may cause an event: dataset 9 is not watched, and a refusal changes
        // nothing.
        writer.acquire(9, "").await.expect_ok();
        writer.acquire(1, "onBehalfOf=bob").await.expect_status(409);

        let lock = writer.acquire(2, "onBehalfOf=alice").await.expect_ok();
        assert_eq!(watch.next_change().await, Some(json!({"2": lock})));
        let lock = writer.acquire(2, "steal=true&runId=r").await.expect_ok();
        assert_eq!(watch.next_change().await, Some(json!({"2": lock})));
        let lock = writer.refresh(2, "ttlMinutes=60").await.expect_ok();
        assert_eq!(watch.next_change().await, Some(json!({"2": lock})));
        writer.post_empty("/v1/runs/r/release").await.expect_ok();
        assert_eq!(watch.next_change().await, Some(json!({"2": build_unlocked_dataset(2)})));
    }

    remote_client.acquire(1, "onBehalfOf=bob&steal=true&ttlSeconds=1").await.expect_ok();
    while watch.next_change().await.unwrap() != json!({"1": build_unlocked_dataset(1)}) {}
}

#[tokio::test]
async fn watch_of_all_datasets_converges_on_the_final_state_after_concurrent_writes() {
    let (_database, instances) = start_two_instances().await;
    let clients = instances.each_ref().map(Instance::admin);
    clients[0].post_bulk("", 0..2500).await.expect_ok();
    let mut watch = Watch::open(&clients[0], Value::Null).await;
    assert_eq!(watch.snapshot, clients[0].post_bulk("/query", 0..2500).await.expect_data());

    join_all((0..6).map(async |writer| {
        let (client, mut random) = (&clients[writer % 2], fastrand::Rng::with_seed(writer as u64));
        for _ in 0..20 {
            let route = random.choice(["?steal=true&", "/refresh?", "/release?"]).unwrap();
            let first_id = random.i64(2480..2510);
            client
                .post_bulk(&format!("{route}onBehalfOf={writer}"), first_id..first_id + 10)
                .await
                .expect_ok();
        }
    }))
    .await;

    let final_locks = clients[1].post_bulk("/query", 0..2600).await.expect_data();
    let mut watched_locks = watch.snapshot.as_object().unwrap().clone();
    while Some(&watched_locks) != final_locks.as_object() {
        for (id, lock) in watch.next_change().await.unwrap().as_object().unwrap() {
            let previous_lock = watched_locks
                .remove(id)
                .unwrap_or_else(|| build_unlocked_dataset(id.parse().unwrap()));
            assert_ne!(&previous_lock, lock, "a change should differ from what was last sent");
            watched_locks.extend((lock["locked"] == true).then(|| (id.clone(), lock.clone())));
        }
    }
}

#[tokio::test]
async fn watch_reports_a_change_that_sent_no_notification() {
    let (database, service) = start_service().await;
    let admin = service.admin();
    admin.acquire(1, "").await.expect_ok();
    let mut watch_of_one = Watch::open(&admin, json!({"datasetIds": [1]})).await;
    let mut watch_of_all = Watch::open(&admin, json!({})).await;
    for sql in [
        "UPDATE holdfast.curation_lock SET locked_by = 'bob'",
        "DELETE FROM holdfast.curation_lock",
        "INSERT INTO holdfast.curation_lock
         SELECT 1, now, now, now + '1 hour', 'carol' FROM holdfast.read_clock() now",
    ] {
        database.execute(sql).await;
        let expected = Some(json!({"1": admin.get_lock(1).await}));
        assert_eq!(watch_of_one.next_change().await, expected);
        assert_eq!(watch_of_all.next_change().await, expected);
    }
}

#[tokio::test]
async fn snapshot_of_many_pages_is_complete_when_some_pages_are_empty() {
    let (_database, service) = start_service().await;
    let admin = service.admin();
    admin.post_bulk("", [2500, 2501, 6500]).await.expect_ok();
    let watch = Watch::open(&admin, json!({"datasetIds": Vec::from_iter(0..9000)})).await;
    assert_eq!(watch.snapshot, admin.post_bulk("/query", 0..9000).await.expect_data());
}

#[tokio::test]
async fn watch_stream_ends_when_its_token_is_revoked_or_its_instance_stops() {
    let (_database, [mut first_instance, second_instance]) = start_two_instances().await;
    let admin = second_instance.admin();
    let mut revoked_watch =
        Watch::open(&first_instance.create_client("alice", "viewer").await, json!({})).await;
    let mut admin_watch = Watch::open(&first_instance.admin(), json!({})).await;

    let id = admin.get("/v1/admin/tokens").await.expect_data()[0]["id"].take();
    admin.delete(&format!("/v1/admin/tokens/{id}")).await.expect_status(204);
    assert_eq!(revoked_watch.next_change().await, None);
    let held = json!({"1": admin.acquire(1, "").await.expect_ok()});
    assert_eq!(admin_watch.next_change().await.unwrap(), held);

    assert!(first_instance.stop(Signal::SIGTERM).await.success());
    assert_eq!(admin_watch.next_change().await, None);
    assert_eq!(Watch::open(&admin, json!({})).await.snapshot, held);
}

#[tokio::test]
async fn idle_watch_stream_sends_keepalive_comments() {
    let (_database, service) =
        start_service_with_env(&[("HOLDFAST_WATCH_KEEPALIVE_INTERVAL", "1s")]).await;
    let mut stream = open_stream(&service.admin(), json!({})).await;
    let mut text = Vec::new();
    while !text.windows(3).any(|bytes| bytes == b"\n\n:") {
        text.extend(await_with_timeout(stream.chunk()).await.unwrap().unwrap());
    }
    assert!(text.starts_with(b"event: snapshot\ndata: {\"data\":{}}\n\n:"));
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn nginx_with_default_settings_does_not_buffer_watch_events() {
    let (_database, service) = start_service().await;
    let directory = tempfile::tempdir().unwrap();
    let address = format!("127.0.0.1:{}", find_free_port());
    let temp_path_settings = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let temp_path_settings =
        temp_path_settings.map(|kind| format!("{kind}_temp_path {kind};")).concat();
    let settings = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
         http {{ access_log off; {temp_path_settings}
                 server {{ listen {address}; location / {{ proxy_pass {}; }} }} }}",
        service.url
    );
    std::fs::write(directory.path().join("nginx.conf"), settings).unwrap();
    let mut nginx = Command::new("nginx");
    nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(directory.path());
    let _nginx = nginx.kill_on_drop(true).spawn().unwrap();
    wait_until("nginx listens", async || TcpStream::connect(&address).await.is_ok()).await;

    let proxied = Client::new(&format!("http://{address}"), service.admin().token.as_deref());
    let mut watch = Watch::open(&proxied, json!({"datasetIds": [1]})).await;
    assert_eq!(watch.snapshot, json!({}));
    let lock = proxied.acquire(1, "").await.expect_ok();
    assert_eq!(watch.next_change().await, Some(json!({"1": lock})));
}

#[tokio::test]
async fn watch_with_kind_reports_a_lock_of_the_other_kind_as_unlocked() {
    let (_database, service) = start_service().await;
    let admin = service.admin();
    for (kind, own_query, other_query) in [("person", "", "runId=r"), ("job", "runId=r", "")] {
        for body in [json!({"kind": kind}), json!({"kind": kind, "datasetIds": [1, 2, 3]})] {
            let matching_lock = admin.acquire(1, own_query).await.expect_ok();
            admin.acquire(2, other_query).await.expect_ok();
            let mut watch = Watch::open(&admin, body).await;
            assert_eq!(watch.snapshot, json!({"1": matching_lock}));

            // The refresh of the other kind causes no event.
            admin.refresh(2, other_query).await.expect_ok();
            let new_lock = admin.acquire(3, own_query).await.expect_ok();
            assert_eq!(watch.next_change().await, Some(json!({"3": new_lock})));
            admin.acquire(1, &format!("{other_query}&steal=true")).await.expect_ok();
            assert_eq!(watch.next_change().await, Some(json!({"1": build_unlocked_dataset(1)})));
            admin.post(BULK_FORCE_RELEASE, json!({"datasetIds": [1, 2, 3]})).await.expect_ok();
        }
    }
}

#[tokio::test]
async fn watch_accepts_kind_in_the_query_and_rejects_an_invalid_one() {
    let (_database, service) = start_service().await;
    let admin = service.admin();
    admin.acquire(1, "runId=r").await.expect_ok();
    let request = admin.request(reqwest::Method::POST, &format!("{WATCH_PATH}?kind=person"));
    let (mut response, mut text) = (request.send().await.unwrap(), String::new());
    while !text.ends_with("\n\n") {
        text += str::from_utf8(&response.chunk().await.unwrap().unwrap()).unwrap();
    }
    assert_eq!(text, "event: snapshot\ndata: {\"data\":{}}\n\n");

    for (query, body) in [
        ("kind=robot", json!({})),
        ("kind=", json!({})),
        ("", json!({"kind": "robot"})),
        ("kind=job", json!({"kind": "person"})),
    ] {
        admin.post(&format!("{WATCH_PATH}?{query}"), body).await.expect_invalid("kind");
    }
}

#[tokio::test]
async fn watch_reports_a_refresh_of_the_hold_with_the_earlier_times() {
    let (database, service) = start_service().await;
    let admin = service.admin();
    admin.acquire(1, "runId=r&ttlMinutes=60").await.expect_ok();
    admin.acquire(1, "ttlMinutes=1").await.expect_ok();
    backdate_holds(&database, "person").await;
    let mut watch = Watch::open_for_dataset(&service, 1).await;
    let lock = admin.refresh(1, "ttlMinutes=2&idleSeconds=600").await.expect_ok();
    assert_eq!(lock["lastActiveAt"], watch.snapshot["1"]["lastActiveAt"]);
    assert_eq!(watch.next_change().await, Some(json!({"1": lock})));
}
