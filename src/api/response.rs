//! The response types that handlers return.

use axum::{
    body::{Body, Bytes},
    http::{HeaderValue, header},
    response::{IntoResponse, Response},
};
use serde::Serialize;

use crate::{
    capacity::{self, Reservation},
    task,
};

/// Initial buffer capacity per item, which fits a serialized lock with names of typical length.
const BYTES_PER_ITEM: usize = 384;

/// A JSON response. It holds the request's memory reservation until the client has read it.
pub struct Json<T>(pub T);

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        let reservation = capacity::take_reservation();
        let mut buffer = Vec::with_capacity(BYTES_PER_ITEM * (2 + reservation.amount()));
        task::block_if_large(reservation.amount(), || write_json(&mut buffer, &self.0));
        TypedBody("application/json", attach_reservation(buffer, reservation).into())
            .into_response()
    }
}

/// A body and its `Content-Type`. A lock can change at any moment, so it is sent with `no-store`.
pub struct TypedBody(pub &'static str, pub Body);

impl IntoResponse for TypedBody {
    fn into_response(self) -> Response {
        let mut response = Response::new(self.1);
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(self.0));
        headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
        response
    }
}

pub fn write_json(buffer: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(buffer, value).expect("wire types always serialize");
}

/// Holds `reservation` until `bytes` has been sent and dropped, which a slow client can delay.
pub fn attach_reservation(bytes: Vec<u8>, reservation: Reservation) -> Bytes {
    struct ReservedBytes(Vec<u8>, #[expect(dead_code, reason = "kept for its Drop")] Reservation);

    impl AsRef<[u8]> for ReservedBytes {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }

    Bytes::from_owner(ReservedBytes(bytes, reservation))
}
