//! One request: admitted or refused, sent on with the real key, and its response streamed back.

use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, HeaderName, Method, StatusCode, Uri, header};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::{mpsc, oneshot};

use super::Line;
use super::api::{Api, Endpoint, gemini_call};
use super::meter::Meter;
use crate::agent::adapter::one_line;
use crate::event::{Failure, Reason};
use crate::process::is_placeholder_key;

const KEY_HEADERS: [&str; 3] = ["authorization", "x-api-key", "x-goog-api-key"];
/// These describe one connection. Without `accept-encoding`, responses come uncompressed and can be counted.
const OWN_HEADERS: [&str; 9] = [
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
/// Left alone, some programs try an unreachable provider for minutes.
const MOST_UNREACHED: u32 = 4;

pub async fn handle(
    State(line): State<Arc<Line>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let Some(endpoint) = line.upstream.api.endpoint(uri.path()).filter(|_| method == Method::POST) else {
        return refusal(StatusCode::NOT_FOUND, "paraph's proxy forwards only model calls");
    };
    if !line.admits(&headers) {
        return refusal(StatusCode::UNAUTHORIZED, "this is not the token of this call");
    }
    let Ok(Value::Object(mut document)) = serde_json::from_slice(&body) else {
        return refusal(StatusCode::BAD_REQUEST, "the body is not a JSON object");
    };
    {
        let mut traffic = line.traffic();
        traffic.requests += 1;
        if line.spending.is_spent() {
            traffic.failure.get_or_insert_with(|| line.spending.failure());
        }
        if let Some(failure) = &traffic.failure {
            return refusal(StatusCode::PAYMENT_REQUIRED, &failure.message);
        }
    }

    let model = gemini_call(uri.path()).map(|(model, _)| model).or(document.get("model").and_then(Value::as_str));
    let model = one_line(model.unwrap_or_default());
    // A chat stream states its usage only if asked to.
    let asks = document.get("stream_options").is_some_and(|options| options["include_usage"] == true);
    let body = if endpoint == Endpoint::Chat && document.get("stream") == Some(&Value::Bool(true)) && !asks {
        document.insert("stream_options".to_owned(), json!({"include_usage": true}));
        Value::Object(document).to_string().into()
    } else {
        body
    };

    // In a task of its own, a response is counted to its end even if the child hangs up.
    let (reply, replied) = oneshot::channel();
    if let Some(exchanges) = line.exchanges().as_mut() {
        let meter = Meter::new(Arc::clone(&line), endpoint, model, body.len());
        exchanges.spawn(Arc::clone(&line).exchange(line.request(&uri, headers, body), meter, reply));
    }
    replied.await.unwrap_or_else(|_| refusal(StatusCode::UNAUTHORIZED, "this call has ended"))
}

impl Line {
    fn admits(&self, headers: &HeaderMap) -> bool {
        let mut offered = KEY_HEADERS.iter().filter_map(|name| headers.get(*name)?.to_str().ok());
        // Comparing digests takes the same time however much of the token is right.
        offered.any(|value| Sha256::digest(value.trim_start_matches("Bearer ")) == Sha256::digest(&self.token))
    }

    fn request(&self, uri: &Uri, headers: HeaderMap, body: Bytes) -> reqwest::RequestBuilder {
        let (api, base_url) = (self.upstream.api, self.upstream.base_url.trim_end_matches('/'));
        let path = uri.path_and_query().map_or("", |path| path.as_str());
        let url = format!("{base_url}{}", path.strip_prefix(api.prefix()).unwrap_or(path));
        let request = self.client.post(url).headers(passed_on(&headers)).body(body);
        match (&self.upstream.key, api) {
            (None, _) => request,
            (Some(("ANTHROPIC_AUTH_TOKEN", key)), _) | (Some((_, key)), Api::OpenAi) => request.bearer_auth(key),
            (Some((_, key)), Api::Anthropic) => request.header("x-api-key", key),
            (Some((_, key)), Api::Gemini) => request.header("x-goog-api-key", key),
        }
    }

    async fn exchange(
        self: Arc<Self>,
        request: reqwest::RequestBuilder,
        mut meter: Meter,
        reply: oneshot::Sender<Response>,
    ) {
        let mut response = match request.send().await {
            Ok(response) => response,
            Err(error) => {
                meter.waive();
                return drop(reply.send(self.unreached(error)));
            }
        };
        self.traffic().unreached = 0;
        let (status, headers) = (response.status(), passed_on(response.headers()));
        if !status.is_success() {
            meter.waive();
            let text = self.rejected(status, response.text().await.unwrap_or_default());
            return drop(reply.send((status, headers, text).into_response()));
        }

        let is_stream =
            headers.get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
        let (sender, mut receiver) = mpsc::unbounded_channel();
        let body = Body::from_stream(futures_util::stream::poll_fn(move |context| receiver.poll_recv(context)));
        drop(reply.send((status, headers, body).into_response()));
        loop {
            match response.chunk().await {
                Ok(Some(chunk)) => {
                    meter.feed(&chunk, is_stream);
                    drop(sender.send(Ok(chunk)));
                }
                Ok(None) => return meter.finish(),
                Err(error) => return drop(sender.send(Err(error))),
            }
        }
    }

    fn unreached(&self, error: reqwest::Error) -> Response {
        let host = error.url().map(|url| url.origin().ascii_serialization()).unwrap_or_default();
        let cause = anyhow::Error::from(error.without_url());
        let message = format!("cannot reach the model provider at {host}: {}", cause.root_cause());
        let mut traffic = self.traffic();
        traffic.unreached += 1;
        if traffic.unreached >= MOST_UNREACHED {
            traffic.failure.get_or_insert(Failure::new(Reason::Exit, &message));
        }
        refusal(StatusCode::BAD_GATEWAY, &message)
    }

    /// Notes a refused key, and gives the provider's words without that key, which some quote.
    fn rejected(&self, status: StatusCode, text: String) -> String {
        let real_key = self.upstream.key.iter().filter(|(_, key)| !is_placeholder_key(key));
        let text = real_key.fold(text, |text, (_, key)| text.replace(key, "***"));
        // Gemini answers a wrong key with 400.
        if status == StatusCode::UNAUTHORIZED || (status == StatusCode::BAD_REQUEST && text.contains("API_KEY_INVALID"))
        {
            let document: Value = serde_json::from_str(&text).unwrap_or_default();
            let said = one_line(document["error"]["message"].as_str().unwrap_or(&text));
            let message = format!("the model provider refused the key ({}): {said}", status.as_u16());
            self.traffic().failure.get_or_insert(Failure::new(Reason::Auth, message));
        }
        text
    }
}

fn passed_on(headers: &HeaderMap) -> HeaderMap {
    let passes = |name: &HeaderName| !OWN_HEADERS.contains(&name.as_str()) && !KEY_HEADERS.contains(&name.as_str());
    headers.iter().filter(|(name, _)| passes(name)).map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// In a shape that the clients of all three APIs understand.
fn refusal(status: StatusCode, message: &str) -> Response {
    let body = json!({"type": "error", "error": {"type": "paraph_proxy", "code": status.as_u16(), "message": message}});
    (status, [(header::CONTENT_TYPE, "application/json")], body.to_string()).into_response()
}
