//! Which routes have high priority.
//!
//! A high-priority request draws on separate memory limits, and is served even on a connection
//! that exceeds the connection limit. Refreshes and releases have high priority, so that one
//! client's load cannot make another's lease expire. So does the liveness probe, so that a busy
//! instance is not restarted.
//!
//! A route declares it in its `#[utoipa::path]` attribute:
//! `extensions(("x-priority" = json!(HIGH_PRIORITY)))`.

use axum::{
    extract::{MatchedPath, Request},
    http::Method,
};
use utoipa::openapi::{OpenApi, path::Operation};

const PRIORITY_EXTENSION: &str = "x-priority";
pub const HIGH_PRIORITY: &str = "high";

/// The method and path template of each high-priority route. There are about a dozen, so a linear
/// search is faster than hashing the path.
pub struct HighPriorityRoutes(Vec<(Method, String)>);

impl HighPriorityRoutes {
    pub fn from_spec(spec: &OpenApi) -> Self {
        let mut routes = Vec::new();
        for (path, item) in &spec.paths.paths {
            let operations = [
                (Method::GET, &item.get),
                // axum serves HEAD with the GET handler.
                (Method::HEAD, &item.get),
                (Method::POST, &item.post),
                (Method::DELETE, &item.delete),
            ];
            for (method, operation) in operations {
                if operation.as_ref().is_some_and(is_high_priority) {
                    routes.push((method, path.clone()));
                }
            }
        }
        Self(routes)
    }

    /// Returns whether `request` was routed to a high-priority route.
    pub fn contains(&self, request: &Request) -> bool {
        let matched_path = request.extensions().get().map_or("", MatchedPath::as_str);
        self.0.iter().any(|(method, path)| path == matched_path && method == request.method())
    }
}

fn is_high_priority(operation: &Operation) -> bool {
    let extensions = operation.extensions.as_ref();
    let priority = extensions.and_then(|extensions| extensions.get(PRIORITY_EXTENSION));
    priority.is_some_and(|priority| priority == HIGH_PRIORITY)
}
