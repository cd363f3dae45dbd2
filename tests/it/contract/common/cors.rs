//! Cross-origin requests from browsers.

use reqwest::Method;

use crate::support::*;

const UI_ORIGIN: &str = "https://ui.example.org";
const ALLOW_ORIGIN: &str = "access-control-allow-origin";

async fn send_preflight(service: &Instance, origin: &str) -> Reply {
    let request = service.build_anonymous_client().request(Method::OPTIONS, &build_lock_path(1));
    let request =
        request.header("origin", origin).header("access-control-request-method", "DELETE");
    Reply::receive(request.header("access-control-request-headers", "authorization")).await
}

#[tokio::test]
async fn cors_allows_only_the_configured_origins() {
    let (database, without_cors) = start_service().await;
    assert!(!send_preflight(&without_cors, UI_ORIGIN).await.headers.contains_key(ALLOW_ORIGIN));

    let origin_options = ["--cors-origin", UI_ORIGIN, "--cors-origin", "http://localhost:3000/"];
    let with_cors =
        Instance::spawn(Instance::build_command(&database.url()).args(origin_options)).await;
    for origin in [UI_ORIGIN, "http://localhost:3000"] {
        let reply = send_preflight(&with_cors, origin).await;
        let get_header = |name| reply.headers[name].to_str().unwrap();
        assert_eq!((reply.status, get_header(ALLOW_ORIGIN)), (200, origin));
        assert!(get_header("access-control-allow-methods").contains("DELETE"));
        assert!(get_header("access-control-allow-headers").contains("authorization"));
    }
    for origin in ["https://ui.example.org.example.com", "http://ui.example.org", "null"] {
        assert!(
            !send_preflight(&with_cors, origin).await.headers.contains_key(ALLOW_ORIGIN),
            "{origin}"
        );
    }

    // A page must also be able to read error responses and the `Link` header.
    for (client, path, status) in [
        (with_cors.admin(), "/v1/me", 200),
        (with_cors.build_anonymous_client(), "/v1/me", 401),
        (with_cors.admin(), "/x", 404),
    ] {
        let reply =
            Reply::receive(client.request(Method::GET, path).header("origin", UI_ORIGIN)).await;
        assert_eq!(
            (reply.status, reply.headers[ALLOW_ORIGIN].to_str().unwrap()),
            (status, UI_ORIGIN)
        );
        assert!(reply.headers["access-control-expose-headers"].to_str().unwrap().contains("link"));
    }
}
