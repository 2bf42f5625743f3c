//! TLS and HTTP, the record of requests, and the hooks.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard};

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::ext::ReasonPhrase;
use hyper::header::{AUTHORIZATION, CONNECTION, CONTENT_ENCODING, CONTENT_TYPE, LOCATION};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use super::wire::{self, Action, Answer, Fault, Request};
use super::{State, TOKEN_NAME, TOKEN_VALUE, USER, routes};

type Hook = Box<dyn FnMut(&Request) -> Option<Action> + Send>;
type Response = hyper::Response<Full<Bytes>>;

pub struct Shared {
    pub state: Mutex<State>,
    pub traffic: Mutex<Traffic>,
    pub hooks: Mutex<Vec<Hook>>,
}

#[derive(Default)]
pub struct Traffic {
    pub requests: Vec<Request>,
    /// By node; `None` counts all requests.
    pub load: BTreeMap<Option<String>, Load>,
}

#[derive(Default)]
pub struct Load {
    now: usize,
    pub most: usize,
}

impl Shared {
    pub fn settled_state(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock().unwrap();
        state.settle();
        state
    }
}

/// Counts a request as open until it is answered or its connection is lost.
struct Open<'a> {
    traffic: &'a Mutex<Traffic>,
    scopes: Vec<Option<String>>,
}

impl<'a> Open<'a> {
    fn record(traffic: &'a Mutex<Traffic>, request: &Request) -> Self {
        let mut scopes = vec![None, request.node().map(str::to_owned)];
        scopes.dedup();
        let mut record = traffic.lock().unwrap();
        record.requests.push(request.clone());
        for scope in &scopes {
            let load = record.load.entry(scope.clone()).or_default();
            load.now += 1;
            load.most = load.most.max(load.now);
        }
        Self { traffic, scopes }
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        let mut record = self.traffic.lock().unwrap();
        for scope in self.scopes.drain(..) {
            record.load.entry(scope).or_default().now -= 1;
        }
    }
}

pub struct Identity {
    pub acceptor: TlsAcceptor,
    pub fingerprint: String,
    pub ca_pem: String,
}

impl Identity {
    /// A cluster's own authority, and a certificate from it for 127.0.0.1 alone.
    pub fn generate() -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority
            .distinguished_name
            .push(DnType::CommonName, "Simulated cluster CA");
        let authority =
            CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let leaf = CertificateParams::new(["127.0.0.1".to_owned()])
            .unwrap()
            .signed_by(&key, &authority)
            .unwrap();
        let digest: Vec<_> = Sha256::digest(leaf.der())
            .iter()
            .map(|byte| format!("{byte:02X}"))
            .collect();
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let config = rustls::ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(
                vec![leaf.der().clone()],
                PrivateKeyDer::Pkcs8(key.serialize_der().into()),
            )
            .unwrap();
        Self {
            acceptor: Arc::new(config).into(),
            fingerprint: digest.join(":"),
            ca_pem: authority.pem(),
        }
    }
}

pub async fn serve(listener: TcpListener, acceptor: TlsAcceptor, shared: Arc<Shared>) {
    for connection in 0.. {
        let Ok((stream, _)) = listener.accept().await else {
            continue;
        };
        let (acceptor, shared) = (acceptor.clone(), Arc::clone(&shared));
        tokio::spawn(async move {
            stream.set_nodelay(true)?;
            let stream = TokioIo::new(acceptor.accept(stream).await?);
            let service =
                hyper::service::service_fn(|request| exchange(&shared, connection, request));
            http1::Builder::new()
                .serve_connection(stream, service)
                .await
                .map_err(io::Error::other)
        });
    }
}

/// An error closes the connection.
async fn exchange(
    shared: &Shared,
    connection: usize,
    http: hyper::Request<Incoming>,
) -> io::Result<Response> {
    let (head, body) = http.into_parts();
    let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
    let form = format!(
        "{}&{}",
        head.uri.query().unwrap_or(""),
        String::from_utf8_lossy(&body)
    );
    let request = Request {
        method: head.method.to_string(),
        path: wire::decode(head.uri.path().trim_start_matches("/api2/json")),
        params: wire::parse_form(&form).collect(),
        connection,
    };
    let _open = Open::record(&shared.traffic, &request);
    let carry_out = || {
        let token = format!("PVEAPIToken={USER}!{TOKEN_NAME}={TOKEN_VALUE}");
        if head
            .headers
            .get(AUTHORIZATION)
            .is_none_or(|sent| *sent != token)
        {
            Err(Fault::new(401, "authentication failure"))
        } else if head.headers.contains_key("transfer-encoding") {
            Err(Fault::new(501, "chunked transfer encoding not supported"))
        } else if !body.is_empty() && matches!(request.method.as_str(), "GET" | "DELETE") {
            Err(Fault::new(
                501,
                format!("Unexpected content for method '{}'", request.method),
            ))
        } else {
            routes::route(&mut shared.settled_state(), &request)
        }
    };
    let action = shared
        .hooks
        .lock()
        .unwrap()
        .iter_mut()
        .rev()
        .find_map(|hook| hook(&request));
    let answer = match action {
        None => carry_out(),
        Some(Action::Data(data)) => wire::ok(data),
        Some(Action::Fail(status, message)) => Err(Fault::new(status, message)),
        Some(Action::Raw(status, body)) => return Ok(response(status, body)),
        Some(Action::Redirect(status, to)) => {
            let mut response = response(status, Vec::new());
            response.headers_mut().insert(LOCATION, to.parse().unwrap());
            return Ok(response);
        }
        Some(Action::Edit(edit)) => carry_out().map(|mut body| {
            edit(&mut body["data"]);
            body
        }),
        Some(Action::Delay(delay)) => {
            tokio::time::sleep(delay).await;
            carry_out()
        }
        Some(Action::Hang) => std::future::pending().await,
        Some(Action::Drop) => return Err(io::ErrorKind::ConnectionAborted.into()),
        Some(Action::LoseReply) => {
            drop(carry_out());
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
    };
    let version = shared.state.lock().unwrap().version;
    render(answer, &request, version)
}

fn render(answer: Answer, request: &Request, version: u8) -> io::Result<Response> {
    match answer {
        Ok(body) if request.path.ends_with("/journal") => {
            let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            gzip.write_all(&serde_json::to_vec(&body)?)?;
            let mut response = response(200, gzip.finish()?);
            response
                .headers_mut()
                .insert(CONTENT_ENCODING, "gzip".parse().unwrap());
            Ok(response)
        }
        Ok(body) => Ok(response(200, serde_json::to_vec(&body)?)),
        Err(fault) => {
            let mut response = response(fault.status, fault.body(version >= 9));
            let first_line = fault.message.lines().next().unwrap_or_default();
            if let Ok(reason) = ReasonPhrase::try_from(first_line.as_bytes()) {
                response.extensions_mut().insert(reason);
            }
            Ok(response)
        }
    }
}

fn response(status: u16, body: Vec<u8>) -> Response {
    hyper::Response::builder()
        .status(status)
        .header(CONTENT_TYPE, "application/json;charset=UTF-8")
        .header(
            CONNECTION,
            if status < 400 { "keep-alive" } else { "close" },
        )
        .body(body.into())
        .unwrap()
}
