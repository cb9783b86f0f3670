//! TLS and mutual TLS, with certificates made for each test.

use std::{path::Path, sync::Arc};

use belfry_client::Tls;
use belfry_proto::pem;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::harness::*;

const TLS: &str = "--tls-cert server.pem --tls-key server.key";
const CLIENT_FILES: &str = "--tls-client-cert client.pem --tls-client-key client.key";

struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    /// Writes its certificate to `NAME.pem`.
    fn new(folder: &Folder, name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        folder.write(&format!("{name}.pem"), &issuer.pem());
        Self(issuer)
    }

    /// Writes `NAME.pem` and `NAME.key`, for 127.0.0.1.
    fn issue(&self, folder: &Folder, name: &str) {
        let key = KeyPair::generate().unwrap();
        let params = CertificateParams::new(["127.0.0.1".into()]).unwrap();
        folder.write(&format!("{name}.pem"), &params.signed_by(&key, &self.0).unwrap().pem());
        folder.write(&format!("{name}.key"), &key.serialize_pem());
    }
}

/// A server whose certificate is from `ca.pem`, as is `client.pem`.
struct Secure {
    process: Process,
    port: String,
    folder: Folder,
}

impl Secure {
    async fn start(command: &str) -> Self {
        let folder = Folder::new();
        let authority = Authority::new(&folder, "ca");
        authority.issue(&folder, "server");
        authority.issue(&folder, "client");
        folder.write("jobs.yaml", "jobs: [{name: job, command: 'true'}]");
        let mut process = spawn(&folder, &format!("{command} {TLS}"));
        let line = process.await_line("listening on https://").await;
        Self { process, port: line.rsplit(':').next().unwrap().into(), folder }
    }

    async fn serve(options: &str) -> Self {
        Self::start(&format!("serve --listen 127.0.0.1:0 {options}")).await
    }

    fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    fn spawn(&self, arguments: &str) -> Process {
        spawn(&self.folder, &format!("{arguments} --server https://{}", self.address()))
    }

    /// With a connection of its own. It trusts `CA.pem`, and shows `IDENTITY.pem`.
    fn client(&self, ca: &str, identity: Option<&str>) -> Client {
        let file = |name, ending| self.folder.path(&format!("{name}.{ending}"));
        let tls = Tls {
            ca: Some(file(ca, "pem")),
            client_cert: identity.map(|name| file(name, "pem")),
            client_key: identity.map(|name| file(name, "key")),
        };
        let client = Client::new(format!("https://{}", self.address())).unwrap();
        client.with_tls(tls).unwrap().with_token(ADMIN).unwrap().with_retry_for(millis(0))
    }

    async fn answers(&self, ca: &str, identity: Option<&str>) -> bool {
        self.client(ca, identity).list_namespaces().await.is_ok()
    }

    async fn await_log(&self, part: &str) {
        until(part, async || self.process.stderr().contains(part)).await;
    }

    fn copy(&self, from: &str, to: &str) {
        std::fs::copy(self.folder.path(from), self.folder.path(to)).unwrap();
    }
}

fn spawn(folder: &Folder, arguments: &str) -> Process {
    let mut command = folder.command(BELFRY);
    Process::start(command.env("BELFRY_TOKEN", ADMIN).args(arguments.split_whitespace()))
}

async fn https_get(address: &str, ca: &Path, path: &str) -> String {
    let config = rustls::ClientConfig::builder_with_provider(pem::provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(pem::authorities(ca).unwrap())
        .with_no_client_auth();
    let socket = TcpStream::connect(address).await.unwrap();
    let connector = tokio_rustls::TlsConnector::from(Arc::new(config));
    let mut stream = connector.connect("127.0.0.1".try_into().unwrap(), socket).await.unwrap();
    let request = format!("GET {path} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\r\n");
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).await.unwrap();
    response
}

#[tokio::test]
async fn both_ports_speak_it_on_a_public_address() {
    let mut server = Secure::start("serve --listen 0.0.0.0:0 --http-listen 0.0.0.0:0").await;
    server.spawn("apply jobs.yaml --tls-ca ca.pem").finish().await.success();
    let _worker = server.spawn("worker jobs.yaml --tls-ca ca.pem");
    server.spawn("job run job --wait --tls-ca ca.pem").finish().await.success();

    let line = server.process.await_line("health is at https://").await;
    let port = line.rsplit(':').next().unwrap().trim_end_matches("/healthz");
    let (address, ca) = (format!("127.0.0.1:{port}"), server.folder.path("ca.pem"));
    assert_has(&in_time("health", https_get(&address, &ca, "/healthz")).await, "200 OK");
}

#[tokio::test]
async fn up_runs_its_commands_under_mutual_tls_with_no_certificate_of_its_own() {
    let server = Secure::start("up jobs.yaml --listen 127.0.0.1:0 --tls-client-ca ca.pem").await;
    let run = format!("job run job --wait --tls-ca ca.pem {CLIENT_FILES}");
    server.spawn(&run).finish().await.success();
}

#[tokio::test]
async fn each_usual_mistake_is_named() {
    let server = Secure::serve("--tls-client-ca ca.pem").await;
    let plain = Server::start().await;
    Authority::new(&server.folder, "other").issue(&server.folder, "stranger");
    let (address, port) = (server.address(), &server.port);
    let stranger = CLIENT_FILES.replace("client.", "stranger.");
    let cases = [
        (format!("http://{address}"), 4, "it speaks TLS; use https://"),
        (format!("https://{} --tls-ca ca.pem", plain.address), 4, "it does not speak TLS"),
        (format!("https://{address}"), 4, "from an unknown authority"),
        (format!("https://{address} --tls-ca other.pem"), 4, "from an unknown authority"),
        (
            format!("https://localhost:{port} --tls-ca ca.pem"),
            4,
            "not valid for name \"localhost\"",
        ),
        (format!("https://{address} --tls-ca ca.pem"), 4, "it needs a client certificate"),
        (format!("https://{address} --tls-ca ca.pem {stranger}"), 4, "does not know the authority"),
        (format!("http://{address} --tls-ca ca.pem"), 2, "expected https://"),
        (format!("https://{address} --tls-ca client.key"), 2, "client.key: expected a certificate"),
        (format!("https://{address} --tls-client-cert client.pem"), 2, "go together"),
    ];
    let start = |options| spawn(&server.folder, &format!("job list --server {options}"));
    let tries: Vec<_> = cases.iter().map(|(options, ..)| start(options)).collect();
    for (mut attempt, (_, code, expected)) in tries.into_iter().zip(&cases) {
        assert_has(&attempt.finish().await.failure(*code), expected);
    }

    let worker = server.spawn("worker jobs.yaml --tls-ca ca.pem");
    until("the worker's warning", async || worker.stderr().contains("a client certificate")).await;
    let mismatched =
        "serve --listen 127.0.0.1:0 --data-dir d --tls-cert server.pem --tls-key client.key";
    let refusal = spawn(&server.folder, mismatched).finish().await.failure(1);
    assert_has(&refusal, "client.key: this is not the key of the certificate in server.pem");
}

#[tokio::test]
async fn a_certificate_that_is_an_authoritys_is_named_as_the_mistake() {
    let server = Secure::serve("").await;
    server
        .folder
        .write("server.key", &Authority::new(&server.folder, "server").0.key().serialize_pem());
    until("the refusal", async || {
        let refusal = server.client("server", None).connected().await.unwrap_err();
        matches!(refusal, Error::Tls(why) if why.contains("CA:FALSE"))
    })
    .await;
}

#[tokio::test]
async fn a_renewal_takes_effect_once_it_is_whole_and_breaks_no_connection() {
    let server = Secure::serve("").await;
    let early = server.client("ca", None);
    early.list_namespaces().await.unwrap();
    Authority::new(&server.folder, "next").issue(&server.folder, "renewed");

    let whole = std::fs::read_to_string(server.folder.path("renewed.pem")).unwrap();
    server.folder.write("server.pem", &whole[..whole.len() / 2]);
    server.await_log("server.pem: the certificate is cut short").await;
    assert!(server.answers("ca", None).await);
    server.copy("renewed.pem", "server.pem");
    server.await_log("server.key: this is not the key").await;
    assert!(server.answers("ca", None).await);

    server.copy("renewed.key", "server.key");
    until("the new certificate", async || server.answers("next", None).await).await;
    assert!(!server.answers("ca", None).await);
    early.list_namespaces().await.unwrap();
}

#[tokio::test]
async fn the_server_follows_its_client_authorities_and_a_client_its_certificate() {
    let server = Secure::serve("--tls-client-ca ca.pem").await;
    server.copy("ca.pem", "trusted.pem");
    let (renewing, half_renewed) =
        (server.client("trusted", Some("client")), server.client("trusted", Some("client")));
    let next = Authority::new(&server.folder, "next");
    next.issue(&server.folder, "renewed");
    assert!(!server.answers("trusted", Some("renewed")).await);

    server.copy("client.pem", "old.pem");
    server.copy("client.key", "old.key");
    server.copy("renewed.pem", "client.pem");
    half_renewed.list_namespaces().await.unwrap();

    server.copy("renewed.key", "client.key");
    server.copy("next.pem", "ca.pem");
    until("the new pair", async || renewing.list_namespaces().await.is_ok()).await;
    assert!(!server.answers("trusted", Some("old")).await);
}

#[tokio::test]
async fn peers_that_never_finish_a_handshake_keep_nobody_out_and_do_not_pile_up() {
    const MAX_HANDSHAKES: usize = 256;
    let mut server = Secure::serve("").await;
    let mut idle = Vec::new();
    for _ in 0..MAX_HANDSHAKES + 50 {
        idle.push(TcpStream::connect(server.address()).await.unwrap());
    }
    server.client("ca", None).with_retry_for(secs(60)).list_namespaces().await.unwrap();
    let files = std::fs::read_dir(format!("/proc/{}/fd", server.process.id().as_raw_pid()))
        .unwrap()
        .count();
    assert!(files < MAX_HANDSHAKES + 40, "{files} open files");
    for mut socket in idle {
        assert_eq!(in_time("its closing", socket.read(&mut [0])).await.unwrap_or(0), 0);
    }
}

#[tokio::test]
#[ignore = "needs grpcurl"]
async fn grpcurl_works_with_a_certificate_and_a_token_and_health_needs_no_token() {
    let server = Secure::serve("--tls-client-ca ca.pem").await;
    let call = async |options: &[&str], method: &str| {
        let mut grpcurl = server.folder.command("grpcurl");
        grpcurl.args(["-cacert", "ca.pem", "-cert", "client.pem", "-key", "client.key"]);
        Process::run(grpcurl.args(options).args([&server.address(), method])).await
    };
    let (header, list) =
        (format!("authorization: Bearer {ADMIN}"), "belfry.v1.Admin/ListNamespaces");
    assert_has(&call(&["-H", &header], list).await.success(), "\"default\"");
    assert_has(&call(&["-reflect-header", &header], list).await.stderr, "Unauthenticated");
    assert_has(&call(&[], list).await.stderr, "needs a token");
    assert_has(
        &call(&["-reflect-header", &header], "grpc.health.v1.Health/Check").await.success(),
        "SERVING",
    );
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn the_manuals_self_signed_certificate_works_and_openssls_default_one_is_explained() {
    let manual = std::fs::read_to_string(repository_file("docs/access.md")).unwrap();
    let recipe = manual.split("```sh\n").find(|block| block.starts_with("openssl req")).unwrap();
    let recipe = recipe.split("```").next().unwrap();
    let default = recipe.replace("-addext basicConstraints=critical,CA:FALSE", "");
    for (script, works) in [(recipe, true), (&default, false)] {
        let folder = Folder::new();
        Process::run(folder.command("sh").args(["-c", script])).await.success();
        let certificate = std::fs::read_to_string(folder.path("belfry.pem")).unwrap();
        folder.write("belfry.pem", &format!("\u{feff}{}", certificate.replace('\n', "\r\n")));
        let serve = "serve --listen 127.0.0.1:0 --tls-cert belfry.pem --tls-key belfry.key";
        let mut server = spawn(&folder, serve);
        let line = server.await_line("listening on https://").await;
        let call =
            format!("job list --tls-ca belfry.pem --server {}", line.rsplit(' ').next().unwrap());
        match (spawn(&folder, &call).finish().await, works) {
            (finished, true) => drop(finished.success()),
            (finished, false) => assert_has(&finished.failure(4), "CA:FALSE"),
        }
    }
}
