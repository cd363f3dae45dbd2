//! An OpenID Connect issuer on loopback. It signs with aws-lc directly, so that the service's JWT
//! library is checked against another implementation.

use std::{
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use aws_lc_rs::{
    rand::SystemRandom,
    rsa::{KeySize, PublicKeyComponents},
    signature::{self, EcdsaKeyPair, Ed25519KeyPair, KeyPair, RsaKeyPair},
};
use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, StatusCode},
    routing::get,
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::support::*;

/// A signing key pair.
pub enum SigningKey {
    Rsa(RsaKeyPair),
    Ec(EcdsaKeyPair),
    Ed(Ed25519KeyPair),
}

impl SigningKey {
    pub fn generate_rsa() -> Self {
        Self::Rsa(RsaKeyPair::generate(KeySize::Rsa2048).unwrap())
    }

    pub fn generate_ec() -> Self {
        Self::Ec(EcdsaKeyPair::generate(&signature::ECDSA_P256_SHA256_FIXED_SIGNING).unwrap())
    }

    pub fn generate_ed25519() -> Self {
        Self::Ed(Ed25519KeyPair::generate().unwrap())
    }

    pub fn get_public_key_bytes(&self) -> &[u8] {
        match self {
            Self::Rsa(pair) => pair.public_key().as_ref(),
            Self::Ec(pair) => pair.public_key().as_ref(),
            Self::Ed(pair) => pair.public_key().as_ref(),
        }
    }

    pub fn to_jwk(&self, key_id: &str) -> Value {
        let public_key = self.get_public_key_bytes();
        match self {
            Self::Rsa(pair) => {
                let PublicKeyComponents::<Vec<u8>> { n, e } = pair.public_key().into();
                json!({"kid": key_id, "kty": "RSA", "n": encode_base64(n), "e": encode_base64(e)})
            }
            Self::Ec(_) => {
                let (x, y) = public_key[1..].split_at(32);
                json!({"kid": key_id, "kty": "EC", "crv": "P-256", "x": encode_base64(x), "y": encode_base64(y)})
            }
            Self::Ed(_) => {
                json!({"kid": key_id, "kty": "OKP", "crv": "Ed25519", "x": encode_base64(public_key)})
            }
        }
    }

    pub fn sign(&self, header: Value, claims: &Value) -> String {
        let random = SystemRandom::new();
        build_jwt(&header, claims, |message| match self {
            Self::Rsa(pair) => {
                let padding = match header["alg"].as_str() {
                    Some("PS256") => &signature::RSA_PSS_SHA256,
                    _ => &signature::RSA_PKCS1_SHA256,
                };
                let mut signature = vec![0; pair.public_modulus_len()];
                pair.sign(padding, &random, message, &mut signature).unwrap();
                signature
            }
            Self::Ec(pair) => pair.sign(&random, message).unwrap().as_ref().into(),
            Self::Ed(pair) => pair.sign(message).as_ref().into(),
        })
    }
}

pub fn build_jwt(header: &Value, claims: &Value, sign: impl FnOnce(&[u8]) -> Vec<u8>) -> String {
    let message =
        format!("{}.{}", encode_base64(header.to_string()), encode_base64(claims.to_string()));
    format!("{message}.{}", encode_base64(sign(message.as_bytes())))
}

pub fn build_header(alg: &str, key_id: &str) -> Value {
    json!({"alg": alg, "kid": key_id, "typ": "JWT"})
}

fn encode_base64(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

pub fn get_unix_seconds() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

/// Returns `object` with the fields of `changes`. A field whose value is `null` is removed.
pub fn merge_fields(mut object: Value, changes: Value) -> Value {
    let fields = object.as_object_mut().unwrap();
    fields.extend(changes.as_object().unwrap().clone());
    fields.retain(|_, value| !value.is_null());
    object
}

/// What the issuer serves, and what it has recorded of requests for its keys.
pub struct IssuerState {
    pub discovery: Value,
    pub keys: Vec<Value>,
    /// While this is set, requests for the discovery document get a 502.
    pub is_down: bool,
    pub key_fetch_count: u64,
    pub last_key_request_headers: HeaderMap,
}

pub struct Issuer {
    pub url: String,
    pub state: Arc<Mutex<IssuerState>>,
    /// The key that signs tokens. Its key id is `first`.
    key: SigningKey,
}

impl Issuer {
    pub async fn start() -> Self {
        type SharedState = State<Arc<Mutex<IssuerState>>>;
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, key) =
            (format!("http://{}/realm", listener.local_addr().unwrap()), SigningKey::generate_ec());
        let state = Arc::new(Mutex::new(IssuerState {
            discovery: json!({"issuer": url, "jwks_uri": format!("{url}/keys")}),
            keys: vec![key.to_jwk("first")],
            is_down: false,
            key_fetch_count: 0,
            last_key_request_headers: HeaderMap::new(),
        }));
        let serve_discovery = async |State(state): SharedState| {
            let state = state.lock();
            (!state.is_down).then(|| Json(state.discovery.clone())).ok_or(StatusCode::BAD_GATEWAY)
        };
        let serve_keys = async |State(state): SharedState, headers: HeaderMap| {
            let mut state = state.lock();
            state.key_fetch_count += 1;
            state.last_key_request_headers = headers;
            Json(json!({"keys": state.keys}))
        };
        let router = Router::new()
            .route("/realm/.well-known/openid-configuration", get(serve_discovery))
            .route("/realm/keys", get(serve_keys))
            .with_state(state.clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        Self { url, state, key }
    }

    /// Starts an instance that trusts this issuer. `variables` add to or override its OIDC
    /// settings.
    pub async fn start_service(&self, variables: &[(&str, &str)]) -> (TestDatabase, Instance) {
        let defaults = [
            ("HOLDFAST_OIDC_ISSUER", self.url.as_str()),
            ("HOLDFAST_OIDC_AUDIENCE", "holdfast"),
            ("HOLDFAST_OIDC_NAME_CLAIM", "preferred_username"),
            ("HOLDFAST_OIDC_ROLE", "staff=viewer;curators=curator;cn=ops,dc=example=admin"),
        ];
        start_service_with_env(&[&defaults, variables].concat()).await
    }

    /// Builds valid claims for alice, a curator.
    pub fn build_claims(&self) -> Value {
        json!({
            "iss": self.url, "aud": "holdfast", "sub": "5f1c", "exp": get_unix_seconds() + 3600,
            "preferred_username": "alice", "roles": ["curators"],
        })
    }

    /// Signs a JWT with the default claims, after [`merge_fields`] has applied `changes` to them.
    pub fn issue_token(&self, changes: Value) -> String {
        self.key.sign(build_header("ES256", "first"), &merge_fields(self.build_claims(), changes))
    }
}

pub async fn get_caller(service: &Instance, token: &str) -> Reply {
    service.with_token(token).get("/v1/me").await
}

/// Asserts that `token` gets a 401 whose body contains `expected_message`.
pub async fn assert_rejected(service: &Instance, token: &str, expected_message: &str) {
    let reply = get_caller(service, token).await;
    assert!(
        reply.text.contains(expected_message),
        "expected {expected_message:?} in {}",
        reply.text
    );
    assert!(reply.headers.contains_key("www-authenticate"));
    reply.expect_error(401, "UNAUTHENTICATED");
}
