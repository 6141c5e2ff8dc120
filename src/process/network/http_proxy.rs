//! The HTTP proxy of a gateway. It opens a tunnel for `CONNECT`, and passes a plain request on. It never reads TLS.

use std::convert::Infallible;
use std::io;

use axum::body::Body;
use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{HeaderValue, Method, Request, Response, StatusCode, Uri};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper::upgrade::{self, OnUpgrade};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use super::dial::{DialError, Dialler, OpenedStream};

/// What a child sends to a company's proxy for itself, and a host is not to see.
const HEADERS_FOR_PROXIES: [&str; 2] = ["proxy-authorization", "proxy-connection"];

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// The two ends of a tunnel. The child's end is ready once it has been sent the answer.
struct Tunnel {
    inside: OnUpgrade,
    outside: Box<dyn Stream>,
}

/// Serves one connection of a child. Each request on it is checked, and gets a connection of its own.
pub(super) async fn serve(connection: TcpStream, dialler: &Dialler) {
    let tunnel = Mutex::new(None);
    let service = service_fn(|request| async { Ok::<_, Infallible>(answer(request, dialler, &tunnel).await) });
    let mut server = hyper::server::conn::http1::Builder::new();
    server.preserve_header_case(true).auto_date_header(false).half_close(true);
    let _ = server.serve_connection(TokioIo::new(connection), service).with_upgrades().await;

    if let Some(Tunnel { inside, mut outside }) = tunnel.into_inner()
        && let Ok(inside) = inside.await
    {
        let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(inside), &mut outside).await;
    }
}

async fn answer(mut request: Request<Incoming>, dialler: &Dialler, tunnel: &Mutex<Option<Tunnel>>) -> Response<Body> {
    let uri = request.uri().clone();
    let inside = upgrade::on(&mut request);
    let (host, port, outcome) = match (request.method(), uri.scheme_str(), uri.host(), uri.port_u16()) {
        (&Method::CONNECT, None, Some(host), Some(port)) => {
            (host, port, open_tunnel(dialler, host, port).await.map(|outside| (Response::default(), Some(outside))))
        }
        (method, Some("http"), Some(host), port) if method != Method::CONNECT => {
            let port = port.unwrap_or(80);
            (host, port, pass_on(request, dialler, host, port).await)
        }
        _ => return plain_answer(StatusCode::BAD_REQUEST, "this proxy takes CONNECT, or a whole http:// URL"),
    };
    match outcome {
        Ok((response, outside)) => {
            *tunnel.lock() = outside.map(|outside| Tunnel { inside, outside });
            response
        }
        Err(error @ DialError::Unreachable(_)) => {
            plain_answer(StatusCode::BAD_GATEWAY, &dialler.miss(&format!("{host}:{port}"), &error))
        }
        Err(error) => plain_answer(StatusCode::FORBIDDEN, &format!("the sandbox refuses {host}:{port}: {error}")),
    }
}

async fn open_tunnel(dialler: &Dialler, host: &str, port: u16) -> Result<Box<dyn Stream>, DialError> {
    let (stream, authorization) = match dialler.host("https", host, port).await? {
        OpenedStream::ToHost(stream) => return Ok(Box::new(stream)),
        OpenedStream::ToProxy { stream, authorization } => (stream, authorization),
    };
    let target = format!("{host}:{port}");
    let mut request = Request::connect(&target).header(HOST, &target).body(Body::empty()).map_err(io::Error::other)?;
    request.headers_mut().extend(authorization.map(|value| (PROXY_AUTHORIZATION, value)));
    let mut response = send(stream, request).await?;
    if !response.status().is_success() {
        return Err(refusal_by_proxy(&response).into());
    }
    Ok(connection_of(&mut response).await?)
}

/// Passes a plain request on. If the host switches to another protocol, as for a WebSocket, this returns its connection too.
async fn pass_on(
    request: Request<Incoming>,
    dialler: &Dialler,
    host: &str,
    port: u16,
) -> Result<(Response<Body>, Option<Box<dyn Stream>>), DialError> {
    let connection = dialler.host("http", host, port).await?;
    let (mut head, body) = request.into_parts();
    for name in HEADERS_FOR_PROXIES {
        head.headers.remove(name);
    }
    // The request is addressed anew, so that the next server cannot take it to be for any host but the checked one.
    let authority = if port == 80 { host.to_owned() } else { format!("{host}:{port}") };
    head.headers.insert(HOST, HeaderValue::from_str(&authority).map_err(io::Error::other)?);
    let mut uri = Uri::builder().path_and_query(head.uri.path_and_query().map_or("/".to_owned(), ToString::to_string));
    let stream = match connection {
        OpenedStream::ToHost(stream) => stream,
        OpenedStream::ToProxy { stream, authorization } => {
            uri = uri.scheme("http").authority(authority);
            head.headers.extend(authorization.map(|value| (PROXY_AUTHORIZATION, value)));
            stream
        }
    };
    head.uri = uri.build().map_err(io::Error::other)?;
    let mut response = send(stream, Request::from_parts(head, Body::new(body))).await?;
    let switched = match response.status() {
        StatusCode::SWITCHING_PROTOCOLS => Some(connection_of(&mut response).await?),
        StatusCode::PROXY_AUTHENTICATION_REQUIRED => return Err(refusal_by_proxy(&response).into()),
        _ => None,
    };
    Ok((response.map(Body::new), switched))
}

async fn connection_of(response: &mut Response<Incoming>) -> io::Result<Box<dyn Stream>> {
    Ok(Box::new(TokioIo::new(upgrade::on(response).await.map_err(io::Error::other)?)))
}

fn refusal_by_proxy(response: &Response<Incoming>) -> io::Error {
    io::Error::other(format!("this machine's proxy answered {}", response.status()))
}

/// Sends one request on a connection, which ends when its response has been read or dropped.
async fn send(stream: TcpStream, request: Request<Body>) -> io::Result<Response<Incoming>> {
    let mut client = hyper::client::conn::http1::Builder::new();
    let handshake = client.preserve_header_case(true).handshake(TokioIo::new(stream));
    let (mut sender, connection) = handshake.await.map_err(io::Error::other)?;
    tokio::spawn(connection.with_upgrades());
    sender.send_request(request).await.map_err(io::Error::other)
}

fn plain_answer(status: StatusCode, text: &str) -> Response<Body> {
    let mut response = Response::new(Body::from(format!("paraph: {text}\n")));
    *response.status_mut() = status;
    response
}
