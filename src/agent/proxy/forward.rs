//! Admits or refuses one request, sends it on with the real key, and streams its response back.

use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, Method, StatusCode, Uri, header};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::{mpsc, oneshot};

use super::api::{Endpoint, GeminiPath};
use super::meter::Meter;
use super::refusals;
use super::state::SessionState;
use crate::agent::report::one_line;
use crate::event::{Failure, Reason};

/// These headers can carry a key or a call's token.
const KEY_HEADERS: [&str; 3] = ["authorization", "x-api-key", "x-goog-api-key"];
/// These headers describe one connection. Without `accept-encoding`, responses come uncompressed and can be counted.
const CONNECTION_HEADERS: [&str; 9] = [
    "host",
    "connection",
    "keep-alive",
    "upgrade",
    "expect",
    "content-length",
    "transfer-encoding",
    "accept-encoding",
    "set-cookie",
];
/// A call fails after this many requests in a row did not reach the provider. Some programs would try for minutes.
const MOST_UNREACHED: u32 = 4;

/// Answers one request of an agent.
pub async fn handle(
    State(session): State<Arc<SessionState>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    mut body: Bytes,
) -> Response {
    let endpoint = match Endpoint::at(session.provider.api, uri.path()) {
        Some(endpoint) if method == Method::POST => endpoint,
        _ => return refusal(StatusCode::NOT_FOUND, "paraph's proxy forwards only model calls"),
    };
    if !carries_token(&headers, &session.token) {
        return refusal(StatusCode::UNAUTHORIZED, "this is not the token of this call");
    }
    let Ok(Value::Object(mut document)) = serde_json::from_slice(&body) else {
        return refusal(StatusCode::BAD_REQUEST, "the body is not a JSON object");
    };
    if let Err(failure) = session.count_request() {
        return refusal(StatusCode::PAYMENT_REQUIRED, &failure.message);
    }

    let model = match GeminiPath::parse(uri.path()) {
        Some(path) => one_line(path.model),
        None => one_line(document.get("model").and_then(Value::as_str).unwrap_or_default()),
    };
    // A chat stream states its usage only if it is asked to.
    if endpoint == Endpoint::OpenAiChat && streams_without_usage(&document) {
        document.insert("stream_options".to_owned(), json!({"include_usage": true}));
        body = Value::Object(document).to_string().into();
    }

    // In a task of its own, a response is counted to its end even if the child hangs up.
    let (reply, replied) = oneshot::channel();
    if let Some(tasks) = session.forwarding.lock().as_mut() {
        let meter = Meter::new(Arc::clone(&session), endpoint, model, body.len());
        let request = session.provider.post(&session.client, &uri).headers(headers_to_pass_on(&headers)).body(body);
        tasks.spawn(Arc::clone(&session).forward(request, meter, reply));
    } else {
        // A connection can outlast its session. Its request ends here, and must not wait for a reply.
        drop(reply);
    }
    replied.await.unwrap_or_else(|_| refusal(StatusCode::UNAUTHORIZED, "this call has ended"))
}

fn carries_token(headers: &HeaderMap, token: &str) -> bool {
    let mut offered = KEY_HEADERS.iter().filter_map(|name| headers.get(*name)?.to_str().ok());
    // Comparing digests takes the same time however much of the token is right.
    offered.any(|value| Sha256::digest(value.trim_start_matches("Bearer ")) == Sha256::digest(token))
}

fn streams_without_usage(request: &Map<String, Value>) -> bool {
    let asks_for_usage = request.get("stream_options").is_some_and(|options| options["include_usage"] == true);
    request.get("stream") == Some(&Value::Bool(true)) && !asks_for_usage
}

impl SessionState {
    /// Counts a request, and refuses it if the budget is spent or the call has already failed.
    fn count_request(&self) -> Result<(), Failure> {
        let mut totals = self.totals.lock();
        totals.requests += 1;
        if self.spending.is_spent() {
            totals.failure.get_or_insert_with(|| self.spending.failure());
        }
        match &totals.failure {
            Some(failure) => Err(failure.clone()),
            None => Ok(()),
        }
    }

    /// Sends a request, hands the response to `reply`, and meters its body to the end.
    ///
    /// Sending to the agent fails only if it has hung up, which changes nothing here.
    async fn forward(
        self: Arc<Self>,
        request: reqwest::RequestBuilder,
        mut meter: Meter,
        reply: oneshot::Sender<Response>,
    ) {
        let mut response = match request.send().await {
            Ok(response) => response,
            Err(error) => {
                meter.cancel();
                let _ = reply.send(self.note_unreached(error));
                return;
            }
        };
        self.totals.lock().unreached_in_a_row = 0;
        let status = response.status();
        let headers = headers_to_pass_on(response.headers());
        let mut held = Vec::new();
        if !status.is_success() {
            let body = response.bytes().await.unwrap_or_default();
            let text = [self.provider.without_key(&mut held, &body), held].concat();
            self.note_error(status, &String::from_utf8_lossy(&text));
            meter.charge_only_what_is_stated(&body);
            let _ = reply.send((status, headers, text).into_response());
            return;
        }

        let is_stream =
            headers.get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
        let (sender, mut receiver) = mpsc::unbounded_channel();
        let body = Body::from_stream(futures_util::stream::poll_fn(move |context| receiver.poll_recv(context)));
        let _ = reply.send((status, headers, body).into_response());
        loop {
            match response.chunk().await {
                Ok(Some(chunk)) => {
                    meter.feed(&chunk, is_stream);
                    let _ = sender.send(Ok(self.provider.without_key(&mut held, &chunk)));
                }
                Ok(None) => {
                    meter.finish();
                    let _ = sender.send(Ok(held));
                    return;
                }
                Err(error) => {
                    // The charge is made before the agent hears of the break, and tries again.
                    drop(meter);
                    let _ = sender.send(Err(error));
                    return;
                }
            }
        }
    }

    /// Counts a request that did not reach the provider, and returns the answer for the agent.
    fn note_unreached(&self, error: reqwest::Error) -> Response {
        let host = error.url().map(|url| url.origin().ascii_serialization()).unwrap_or_default();
        let cause = anyhow::Error::from(error.without_url());
        let message = format!("cannot reach the model provider at {host}: {}", cause.root_cause());
        let mut totals = self.totals.lock();
        totals.unreached_in_a_row += 1;
        if totals.unreached_in_a_row >= MOST_UNREACHED {
            totals.failure.get_or_insert(Failure::new(Reason::Exit, &message));
        }
        refusal(StatusCode::BAD_GATEWAY, &message)
    }

    /// Fails the call if a provider's error says that the key is wrong or the account is empty.
    fn note_error(&self, status: StatusCode, text: &str) {
        let body = serde_json::from_str(text).unwrap_or_else(|_| Value::from(text));
        if let Some(failure) = refusals::lasting_failure(self.provider.api, Some(status), &body) {
            self.totals.lock().failure.get_or_insert(failure);
        }
    }
}

fn headers_to_pass_on(headers: &HeaderMap) -> HeaderMap {
    let mut passed = HeaderMap::new();
    for (name, value) in headers {
        if !CONNECTION_HEADERS.contains(&name.as_str()) && !KEY_HEADERS.contains(&name.as_str()) {
            passed.append(name, value.clone());
        }
    }
    passed
}

/// Builds an error response in a shape that the clients of all three APIs understand.
fn refusal(status: StatusCode, message: &str) -> Response {
    let body = json!({"type": "error", "error": {"type": "paraph_proxy", "code": status.as_u16(), "message": message}});
    (status, [(header::CONTENT_TYPE, "application/json")], body.to_string()).into_response()
}
