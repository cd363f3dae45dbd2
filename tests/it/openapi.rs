//! The OpenAPI document, the API documentation page, and the caching headers of responses.

use crate::support::*;

#[tokio::test]
async fn committed_openapi_document_matches_the_routes() {
    let (_database, service) = start_service().await;
    let served = service.build_anonymous_client().get("/openapi.yaml").await.text;
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/openapi.yaml");
    if std::env::var_os("UPDATE_OPENAPI").is_some() {
        std::fs::write(path, &served).unwrap();
    }
    let committed = std::fs::read_to_string(path).unwrap();
    assert!(
        served == committed,
        "openapi.yaml differs from the routes; run UPDATE_OPENAPI=1 cargo test openapi"
    );
}

#[tokio::test]
async fn docs_page_loads_no_external_resources() {
    let (_database, service) = start_service().await;
    let browser = service.build_anonymous_client();
    let page = browser.get("/docs").await;
    assert!(page.text.contains("swagger-ui-bundle.js") && !page.text.contains("://"), "{page:?}");
    assert!(page.text.contains("<title>API · holdfast</title>"), "{page:?}");
    assert_eq!(browser.get("/docs/swagger-ui-bundle.js").await.status, 200);
    let initializer_script = browser.get("/docs/swagger-initializer.js").await.text;
    assert!(
        initializer_script.contains("../openapi.yaml")
            && initializer_script.contains(r#""validatorUrl": "none""#)
    );
}

#[tokio::test]
async fn docs_page_uses_relative_urls_that_preserve_a_proxy_prefix() {
    let (_database, service) = start_service().await;
    let client_without_redirects =
        reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    let reply = Reply::receive(
        client_without_redirects.build().unwrap().get(format!("{}/docs", service.url)),
    )
    .await;
    assert_eq!(reply.headers["location"], "docs/");
    assert!(
        service
            .build_anonymous_client()
            .get("/openapi.yaml")
            .await
            .text
            .contains("\nservers:\n- url: .\n")
    );
}

#[tokio::test]
async fn cache_control_forbids_storing_reads_and_transforming_streams() {
    let (_database, service) = start_service().await;
    for path in [
        &build_lock_path(1),
        &format!("{CURATION_LOCKS}/active"),
        "/v1/features/1/locks",
        "/readyz",
        "/v1/none",
    ] {
        assert_eq!(service.admin().get(path).await.headers["cache-control"], "no-store", "{path}");
    }
    let stream = open_stream(&service.admin(), serde_json::json!({})).await;
    assert_eq!(stream.headers()["cache-control"], "no-store, no-transform");
}
