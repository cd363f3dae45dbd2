//! The fields of etcd's v3 API that the benchmark uses. They are declared by hand, so that the
//! build does not need `protoc`.

use bytes::Bytes;
use prost::{Message, Oneof};

#[derive(Message)]
pub struct TxnRequest {
    #[prost(message, repeated, tag = "1")]
    pub conditions: Vec<Compare>,
    #[prost(message, repeated, tag = "2")]
    pub operations: Vec<RequestOp>,
}

#[derive(Message)]
pub struct TxnResponse {
    #[prost(bool, tag = "2")]
    pub succeeded: bool,
    #[prost(message, repeated, tag = "3")]
    pub responses: Vec<ResponseOp>,
}

/// A comparison for equality, which is etcd's default operator.
#[derive(Message)]
pub struct Compare {
    #[prost(int32, tag = "2")]
    target: i32,
    #[prost(string, tag = "3")]
    key: String,
    #[prost(oneof = "Expected", tags = "5, 8")]
    expected: Option<Expected>,
}

#[derive(Oneof)]
enum Expected {
    #[prost(int64, tag = "5")]
    CreateRevision(i64),
    #[prost(int64, tag = "8")]
    LeaseId(i64),
}

impl Compare {
    pub fn key_absent(key: String) -> Self {
        Self::new(key, Expected::CreateRevision(0))
    }

    pub fn key_has_lease(key: String, lease: i64) -> Self {
        Self::new(key, Expected::LeaseId(lease))
    }

    fn new(key: String, expected: Expected) -> Self {
        // These are the values of etcd's `CompareTarget` enum.
        let target = match expected {
            Expected::CreateRevision(_) => 1,
            Expected::LeaseId(_) => 4,
        };
        let expected = Some(expected);
        Self { target, key, expected }
    }
}

#[derive(Message)]
pub struct RequestOp {
    #[prost(oneof = "Action", tags = "1, 2, 3")]
    pub action: Option<Action>,
}

#[derive(Oneof)]
pub enum Action {
    #[prost(message, tag = "1")]
    Get(KeyRequest),
    #[prost(message, tag = "2")]
    Put(Put),
    #[prost(message, tag = "3")]
    Delete(KeyRequest),
}

/// A request to read, delete or unlock one key. Reads are linearizable, which is etcd's default.
#[derive(Message)]
pub struct KeyRequest {
    #[prost(string, tag = "1")]
    pub key: String,
}

#[derive(Message)]
pub struct Put {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(bytes = "vec", tag = "2")]
    pub value: Vec<u8>,
    #[prost(int64, tag = "3")]
    pub lease: i64,
}

#[derive(Message)]
pub struct ResponseOp {
    #[prost(message, optional, tag = "1")]
    pub range: Option<RangeResponse>,
}

/// The response to a read of one key.
#[derive(Message)]
pub struct RangeResponse {
    #[prost(message, optional, tag = "2")]
    pub key_value: Option<KeyValue>,
}

#[derive(Message)]
pub struct KeyValue {
    #[prost(bytes = "bytes", tag = "5")]
    pub value: Bytes,
}

#[derive(Message)]
pub struct LeaseGrantRequest {
    #[prost(int64, tag = "1")]
    pub ttl_seconds: i64,
}

#[derive(Message)]
pub struct LeaseKeepAliveRequest {
    #[prost(int64, tag = "1")]
    pub lease: i64,
}

/// The response to both a lease grant and a keep-alive.
#[derive(Message)]
pub struct LeaseResponse {
    #[prost(int64, tag = "2")]
    pub id: i64,
    #[prost(int64, tag = "3")]
    pub ttl_seconds: i64,
}

#[derive(Message)]
pub struct LockRequest {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(int64, tag = "2")]
    pub lease: i64,
}

#[derive(Message)]
pub struct LockResponse {
    #[prost(string, tag = "2")]
    pub key: String,
}
