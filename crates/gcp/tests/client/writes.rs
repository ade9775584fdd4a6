//! A write is sent once, and its failure says whether it may have happened.

use std::time::Duration;

use serde_json::json;
use slicekeeper_gcp::{Client, Config, WriteError};
use slicekeeper_wire::{Operation, Write};
use tokio::net::TcpSocket;
use tokio::time::Instant;
use uuid::Uuid;

use crate::mock::*;

const REQUEST_ID: Uuid = Uuid::from_u128(7);

pub(crate) async fn send(client: &Client, write: &Write) -> Result<Operation, WriteError> {
    client.send(client.permit(write).await, write, REQUEST_ID).await
}

pub(crate) fn resize() -> Write {
    Write::resize_group(&id(GROUP), 4)
}

#[tokio::test]
async fn a_write_carries_its_request_id_where_the_api_takes_one() {
    let mock = Mock::start(vec![ok(json!({ "name": "op" })); 2]).await;
    assert_eq!(send(&mock.client(), &resize()).await.unwrap().id, id("zones/us-east5-b/operations/op"));
    send(&mock.client(), &Write::delete(&id(POOL))).await.unwrap();
    assert_eq!(mock.seen()[0].line, format!("POST /compute/v1/{}/resize", id(GROUP)));
    assert_eq!(mock.parameters("requestId"), [REQUEST_ID.to_string(), String::new()]);
    assert_eq!((&*mock.parameters("size")[0], &*mock.headers("content-length")[0]), ("4", "0"));
}

#[tokio::test]
async fn a_4xx_is_a_refusal() {
    for (status, reason) in [(400, "invalid"), (403, "rateLimitExceeded"), (404, "notFound"), (409, "alreadyExists")] {
        let mock = Mock::start([error(status, reason)]).await;
        let Err(WriteError::Refused(error)) = send(&mock.client(), &resize()).await else { panic!("{status}") };
        assert_eq!((error.http_status, error.code.as_deref(), mock.seen().len()), (Some(status), Some(reason), 1));
    }
}

#[tokio::test]
async fn a_5xx_or_a_garbled_reply_leaves_the_outcome_unknown() {
    for reply in [error(503, "backendError"), raw(408, ""), raw(499, ""), raw(200, "<html>"), ok(json!({}))] {
        let mock = Mock::start([reply]).await;
        assert!(matches!(send(&mock.client(), &resize()).await, Err(WriteError::Unknown(_))));
        assert_eq!(mock.seen().len(), 1);
    }
}

#[tokio::test]
async fn a_timeout_leaves_the_outcome_unknown() {
    let mock = Mock::start([Reply::Never]).await;
    let client = Client::new(Config { timeout: Duration::from_millis(500), ..mock.config() }).unwrap();
    let Err(WriteError::Unknown(error)) = send(&client, &resize()).await else { panic!() };
    assert_eq!(error.message, "the call to 127.0.0.1 timed out");
}

#[tokio::test]
async fn a_write_that_found_no_server_was_not_made() {
    let (mock, deaf) = (Mock::start([]).await, TcpSocket::new_v4().unwrap());
    deaf.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let endpoint = format!("http://{}", deaf.local_addr().unwrap()).parse().ok();
    let client = Client::new(Config { endpoint, ..mock.config() }).unwrap();
    assert!(matches!(send(&client, &resize()).await, Err(WriteError::Refused(error)) if error.is_transient()));
}

#[tokio::test]
async fn a_call_outside_the_table_is_never_sent() {
    let mock = Mock::start([]).await;
    let sent = send(&mock.client(), &Write::delete(id(POOL).parent().unwrap())).await;
    assert!(matches!(sent, Err(WriteError::Refused(_))) && mock.seen().is_empty());
}

/// The seconds for which a client holds back the next write, on a clock that skips ahead.
async fn next_wait(client: &Client) -> u64 {
    tokio::time::pause();
    let asked = Instant::now();
    drop(client.permit(&resize()).await);
    asked.elapsed().as_secs()
}

#[tokio::test]
async fn retry_after_holds_back_the_projects_next_write() {
    let mock = Mock::start([raw(503, "").with_header("retry-after", "200")]).await;
    let client = mock.client();
    send(&client, &resize()).await.unwrap_err();
    assert!((150..=200).contains(&next_wait(&client).await));
}

#[tokio::test]
async fn an_impersonating_client_shares_the_limit() {
    let token = ok(json!({ "accessToken": "t", "expireTime": "2999-01-01T00:00:00Z" }));
    let mock = Mock::start([token, ok(json!({ "name": "op" }))]).await;
    let client = Client::new(Config { compute_writes_per_minute: 1.try_into().unwrap(), ..mock.config() }).unwrap();
    send(&client.impersonating("a@lab.iam.gserviceaccount.com"), &resize()).await.unwrap();
    assert!((30..=60).contains(&next_wait(&client).await));
}
