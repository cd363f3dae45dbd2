//! The parts of the spec that no single route declares.

mod examples;
mod failures;

use utoipa::{
    OpenApi,
    openapi::{
        self, Header, HeaderBuilder, Object, Ref, RefOr, Required, Response, Type,
        path::Operation,
        security::{HttpAuthScheme, HttpBuilder, SecurityScheme},
    },
};

use self::failures::Failure;
use crate::{
    domain::{HoldKind, HolderKind, IdleSeconds, Timestamp},
    wire::{ErrorReply, Limit},
};

const REQUEST_ID: &str = "X-Request-Id";

#[derive(OpenApi)]
#[openapi(
    info(
        title = "holdfast",
        description = "Curation locks show who is working on a dataset. Feature locks prevent \
            changes to a feature's data during a job. The two kinds are independent.\n\n\
            Every lock is a lease: it is live until the database's clock reaches `expiresAt`. \
            `ttlMinutes` or `ttlSeconds` sets the lease's duration. Without either, an existing \
            lock reuses its last duration, and a new lock gets 30 minutes.\n\n\
            An unknown parameter or field is a 400. An optional field may be null, which is the \
            same as omitting it. After a 503 or a lost response, a write may or may not have been \
            applied. Retrying it is safe, except that a retried steal or force-release without \
            `seenAt` can affect a newer holder, and a retried token request creates a second token.\n\n\
            An operation with `x-priority: high` is still served when other requests have reached \
            an instance's connection or memory limits.",
    ),
    tags(
        (name = "curation", description = "Advisory leases on datasets, which can be stolen"),
        (name = "features", description = "Shared and exclusive locks on features"),
        (name = "admin", description = "Tokens, read rights and force-releases. Requires an admin token."),
        (name = "service", description = "Scoped tokens, the caller, the clock and the service's health"),
    ),
    // The URL is relative, so that Swagger UI's requests preserve a proxy's path prefix.
    servers((url = ".")),
    security(("bearer" = [])),
    components(schemas(ErrorReply, HoldKind, HolderKind, IdleSeconds, Limit))
)]
pub struct BaseSpec;

/// Adds the shared responses, headers and security scheme to `spec`, and serializes it.
pub fn render_yaml(mut spec: openapi::OpenApi) -> String {
    let failures = failures::build_all_failures();
    let components = spec.components.get_or_insert_default();
    let items = spec.paths.paths.values_mut();
    for operation in
        items.flat_map(|item| [&mut item.get, &mut item.post, &mut item.delete]).flatten()
    {
        complete_operation(operation, &failures);
        examples::add_to_required_parameters(operation, components);
    }
    for Failure { name, mut response, .. } in failures {
        add_common_headers(&mut response);
        components.responses.insert(name, response.into());
    }
    let request_id_description = "The request's `X-Request-Id` if it has 1 to 128 visible ASCII \
        characters, and otherwise a generated id. A request that sends an id is logged with it.";
    components
        .headers
        .insert(REQUEST_ID.into(), build_header(Type::String, request_id_description).into());
    components
        .headers
        .insert("Cache-Control".into(), build_header(Type::String, "`no-store`").into());
    let bearer = HttpBuilder::new().scheme(HttpAuthScheme::Bearer).description(Some(
        "An API token, from `POST /v1/admin/tokens` or `holdfast token create`; a scoped token, \
         from `POST /v1/tokens`; or a JWT from the single sign-on issuer. \
         Any role is accepted unless the operation lists the roles that it requires.",
    ));
    components.add_security_scheme("bearer", SecurityScheme::Http(bearer.build()));
    // YAML 1.1 parsers, such as PyYAML, would parse an unquoted timestamp as a date, not a string.
    let quote_timestamp =
        |yaml: String, time| yaml.replace(&format!(" {time}\n"), &format!(" '{time}'\n"));
    let yaml = spec.to_yaml().expect("the spec is plain data");
    [Timestamp::EXAMPLE, Timestamp::LATER_EXAMPLE].into_iter().fold(yaml, quote_timestamp)
}

fn complete_operation(operation: &mut Operation, failures: &[Failure]) {
    // utoipa can only make a body optional by making it nullable, which generators turn into a
    // union.
    if let Some(RefOr::T(body)) = &mut operation.request_body
        && operation.operation_id.as_deref() == Some("watch_locks")
    {
        body.required = Some(Required::False);
    }
    let responses = &mut operation.responses.responses;
    for response in responses.values_mut() {
        if let RefOr::T(response) = response {
            add_common_headers(response);
        }
    }
    let needs_token = operation.security.is_none();
    for failure in failures.iter().filter(|failure| needs_token || failure.status == 503) {
        let shared = Ref::from_response_name(&failure.name);
        responses.entry(failure.status.as_str().into()).or_insert(shared.into());
    }
}

fn add_common_headers(response: &mut Response) {
    let shared = Ref::new(format!("#/components/headers/{REQUEST_ID}"));
    response.headers.insert(REQUEST_ID.into(), RefOr::Ref(shared));
    if !response.content.is_empty() {
        let shared = RefOr::Ref(Ref::new("#/components/headers/Cache-Control"));
        response.headers.entry("Cache-Control".into()).or_insert(shared);
    }
}

fn build_header(value_type: Type, description: &str) -> Header {
    HeaderBuilder::new()
        .schema(Some(Object::with_type(value_type)))
        .description(Some(description))
        .build()
}
