//! Issues scoped tokens, and builds clients that use them.

use serde_json::{Value, json};

use super::{Client, Instance, Reply};

/// Requests a scoped token. `fields` add to or override the name `alice` and the role `curator`.
pub async fn issue_scoped_token(issuer: &Client, fields: Value) -> Reply {
    let mut request = json!({"name": "alice", "role": "curator"});
    request.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    issuer.post("/v1/tokens", request).await
}

impl Instance {
    /// Asserts that `reply` is a 201, and returns a client with the token in its body.
    #[track_caller]
    pub fn with_issued_token(&self, reply: Reply) -> Client {
        self.with_token(reply.expect_status(201)["token"].as_str().unwrap())
    }

    pub async fn create_scoped_client(&self, fields: Value) -> Client {
        self.with_issued_token(issue_scoped_token(&self.admin(), fields).await)
    }
}

pub async fn wait_for_token_rejection(client: &Client) {
    super::wait_until("the token is refused", async || client.get("/v1/me").await.status == 401)
        .await;
}
