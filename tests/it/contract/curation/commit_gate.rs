//! `GET .../lock/held`, which tells an application whether to allow a commit.

use crate::support::*;

const NONE: [bool; 3] = [false; 3];
const HELD: [bool; 3] = [true, false, false];
const HELD_BY_OTHER: [bool; 3] = [false, true, false];
const HELD_BY_OWN_RUN: [bool; 3] = [false, false, true];

async fn get_gate(client: &Client, id: i64, query: &str) -> [bool; 3] {
    let body = client.get(&format!("{}/held?{query}", build_lock_path(id))).await.expect_ok();
    ["held", "heldByOther", "heldByOwnRun"].map(|field| body[field].as_bool().unwrap())
}

#[tokio::test]
async fn gate_distinguishes_the_person_another_name_and_the_persons_own_run() {
    let (_database, service) = start_service().await;
    let agent = service.create_client("relay", "agent").await;
    agent.acquire(1, "onBehalfOf=Zo%C3%AB").await.expect_ok();
    agent.post_bulk("?onBehalfOf=alice&runId=nightly", [2, 3]).await.expect_ok();
    agent.acquire(3, "onBehalfOf=alice").await.expect_ok();

    for (id, query, expected) in [
        (0, "username=alice", NONE),
        (0, "", NONE),
        // The name has a leading space and a combining diaeresis.
        (1, "username=%20Zoe%CC%88", HELD),
        (1, "username=alice", HELD_BY_OTHER),
        (1, "", HELD_BY_OTHER),
        (2, "username=bob&runId=nightly", HELD_BY_OTHER),
        (2, "username=alice", [true, false, true]),
        (2, "username=alice&kind=person", HELD_BY_OWN_RUN),
        (2, "username=alice&runId=nightly", HELD),
        (2, "username=alice&runId=other", HELD_BY_OWN_RUN),
        (3, "username=alice&kind=person", [true, false, true]),
        (3, "username=alice&runId=nightly", HELD),
    ] {
        assert_eq!(get_gate(&agent, id, query).await, expected, "{id}: {query}");
    }
    agent.post_empty("/v1/runs/nightly/release").await.expect_ok();
    assert_eq!(get_gate(&agent, 3, "username=alice").await, HELD);
}

#[tokio::test]
async fn held_and_release_agree_on_which_run_the_caller_means() {
    let (_database, service) = start_service().await;
    let owner = service.create_client("first", "agent").await;
    let viewer = service.create_client("dashboard", "viewer").await;
    for (name, role, is_same_run) in [
        ("first", "agent", true),
        ("alice", "curator", true),
        ("operator", "admin", true),
        ("second", "agent", false),
    ] {
        let caller = service.create_client(name, role).await;
        for selector in ["runId=nightly", "kind=job"] {
            owner.acquire(1, "onBehalfOf=alice&runId=nightly").await.expect_ok();
            let query = format!("username=alice&{selector}");
            assert_eq!(get_gate(&viewer, 1, &query).await, HELD);
            let expected = if is_same_run { HELD } else { HELD_BY_OWN_RUN };
            assert_eq!(get_gate(&caller, 1, &query).await, expected, "{name}: {selector}");
            let is_released = caller.release(1, &format!("onBehalfOf=alice&{selector}")).await;
            assert_eq!(is_released, is_same_run, "{name}: {selector}");
        }
    }
}
