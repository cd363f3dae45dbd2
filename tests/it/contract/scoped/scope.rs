//! What a scoped token may read and change.

use serde_json::{Value, json};

use crate::{faults::fixture::routes, support::*};

/// A new route must also refuse ids outside the scope, or be listed in `routes_without_ids`.
#[tokio::test]
async fn every_route_refuses_an_id_outside_the_scope() {
    let (_database, service) = start_service().await;
    let read_rights = json!({"reader": "alice", "allFeatures": true});
    service.admin().post("/v1/admin/feature-readers/grant", read_rights).await.expect_status(204);
    let lock = service.admin().acquire(1, "onBehalfOf=alice").await.expect_ok();
    let routes_without_ids = ["/active", "/watch", "/v1/runs", "/v1/time", "/readyz"];
    for fields in [json!({}), json!({"datasetIds": [0, 2], "featureIds": [0, 2]})] {
        let alice = service.create_scoped_client(fields).await;
        for route in routes::list_all_routes() {
            let expected = if routes_without_ids.iter().any(|suffix| route.0.ends_with(suffix)) {
                200
            } else {
                403
            };
            assert_eq!(route.fetch_status_code(&alice).await, expected, "{}", route.0);
        }
        alice.get("/metrics").await.expect_error(403, "FORBIDDEN");
    }
    assert_eq!(service.admin().get_lock(1).await, lock);
}

#[tokio::test]
async fn scoped_token_has_the_rights_of_its_role_within_its_scope() {
    let (_database, service) = start_service().await;
    let read_rights = json!({"reader": "bob", "featureIds": [1]});
    service.admin().post("/v1/admin/feature-readers/grant", read_rights).await.expect_status(204);
    for role in ["viewer", "curator"] {
        let bob = service.create_client("bob", role).await;
        let with_one_dataset = service
            .create_scoped_client(json!({"role": role, "datasetIds": [1], "featureIds": [1]}))
            .await;
        let with_all_datasets = service
            .create_scoped_client(json!({"role": role, "allDatasets": true, "featureIds": [1]}))
            .await;
        for route in routes::list_all_routes() {
            let mut statuses = Vec::new();
            for client in [&bob, &with_one_dataset, &with_all_datasets] {
                service.admin().delete("/v1/admin/datasets/1/curation/lock").await.expect_ok();
                statuses.push(route.fetch_status_code(client).await);
            }
            assert_eq!(statuses, [statuses[0]; 3], "{role}: {}", route.0);
        }
        with_one_dataset.acquire(1, "onBehalfOf=bob").await.expect_error(403, "FORBIDDEN");
        with_one_dataset
            .get("/v1/features/1/locks?onBehalfOf=bob")
            .await
            .expect_error(403, "FORBIDDEN");
        with_all_datasets.get("/v1/features/2/locks").await.expect_error(403, "FORBIDDEN");
    }
}

#[tokio::test]
async fn one_id_outside_the_scope_refuses_the_request_and_reveals_no_lock_state() {
    let (_database, service) = start_service().await;
    let alice =
        service.create_scoped_client(json!({"datasetIds": [1], "featureIds": ["well"]})).await;
    let collect_refusals = async || {
        [
            alice.post_bulk("?steal=true", [1, 2]).await,
            alice.post_bulk("/watch", [1, 2]).await,
            alice.post("/v1/feature-locks/query", json!({"featureIds": ["well", "x"]})).await,
        ]
        .map(|reply| reply.expect_error(403, "FORBIDDEN"))
    };
    let refusals_while_unlocked = collect_refusals().await;
    let lock = service.admin().acquire(2, "").await.expect_ok();
    Job::new_as_admin(&service, "job").acquire_one(exclusive("x")).await;
    assert_eq!(collect_refusals().await, refusals_while_unlocked);
    assert_eq!(
        [alice.get_lock(1).await, service.admin().get_lock(2).await],
        [build_unlocked_dataset(1), lock]
    );
}

#[tokio::test]
async fn active_list_shows_only_the_scope_with_paging_and_filters() {
    let (_database, service) = start_service().await;
    let admin = service.admin();
    // Long ranges of the ids in the scope have no lock.
    admin.post_bulk("?onBehalfOf=bob", [0, 1, 2, 3998, 4000, 4001, 20_000]).await.expect_ok();
    admin.post_bulk("?onBehalfOf=carol&runId=r", [4, 5, 13_998]).await.expect_ok();
    let even_ids = Vec::from_iter((0..14_000).step_by(2));
    let alice = service.create_scoped_client(json!({"datasetIds": even_ids})).await;
    let list_dataset_ids = async |client: &Client, query: &str| {
        let pages = fetch_all_pages(client, &format!("{CURATION_LOCKS}/active?{query}")).await;
        Value::from_iter(pages.iter().map(|page| collect_field(page, "datasetId")))
    };
    for (query, expected) in [
        ("", json!([[0, 2, 4, 3998, 4000, 13_998]])),
        ("limit=2", json!([[0, 2], [4, 3998], [4000, 13_998]])),
        ("after=3", json!([[4, 3998, 4000, 13_998]])),
        ("after=13998", json!([[]])),
        ("lockedBy=bob&limit=3", json!([[0, 2, 3998], [4000]])),
        ("runId=r", json!([[4, 13_998]])),
        ("kind=job&limit=1", json!([[4], [13_998]])),
    ] {
        assert_eq!(list_dataset_ids(&alice, query).await, expected, "{query}");
    }
    assert_eq!(
        list_dataset_ids(&service.create_scoped_client(json!({})).await, "").await,
        json!([[]])
    );
    let with_all_datasets = service.create_scoped_client(json!({"allDatasets": true})).await;
    assert_eq!(list_dataset_ids(&with_all_datasets, "").await, list_dataset_ids(&admin, "").await);
}

#[tokio::test]
async fn watch_of_all_datasets_reports_only_the_scope() {
    let (_database, service) = start_service().await;
    let admin = service.admin();
    let join_keys =
        |locks: &Value| Vec::from_iter(locks.as_object().unwrap().keys().cloned()).join(",");
    admin.post_bulk("", [1, 2]).await.expect_ok();
    for (fields, expected_ids) in [(json!({}), ""), (json!({"allDatasets": true}), "1,2")] {
        let watch = Watch::open(&service.create_scoped_client(fields).await, json!({})).await;
        assert_eq!(join_keys(&watch.snapshot), expected_ids);
    }
    let alice = service.create_scoped_client(json!({"datasetIds": [1, 3]})).await;
    let mut watch = Watch::open(&alice, json!({})).await;
    assert_eq!(join_keys(&watch.snapshot), "1");
    admin.post_bulk("", [3, 4]).await.expect_ok();
    assert_eq!(join_keys(&watch.next_change().await.unwrap()), "3");
}
