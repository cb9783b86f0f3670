//! The environment variables that say how to reach a server.

/// The server's URL, or those of a cluster's nodes with commas between them.
pub const SERVER: &str = "BELFRY_SERVER";
/// The namespace to work in.
pub const NAMESPACE: &str = "BELFRY_NAMESPACE";
/// A client's token, or a server's admin token.
pub const TOKEN: &str = "BELFRY_TOKEN";
/// A file that holds that token. It wins over [`TOKEN`].
pub const TOKEN_FILE: &str = "BELFRY_TOKEN_FILE";
/// A file with the authorities to trust in place of the system's.
pub const TLS_CA: &str = "BELFRY_TLS_CA";
/// A file with the client's certificate, for mutual TLS.
pub const TLS_CLIENT_CERT: &str = "BELFRY_TLS_CLIENT_CERT";
/// A file with that certificate's key.
pub const TLS_CLIENT_KEY: &str = "BELFRY_TLS_CLIENT_KEY";
/// If `true`, a token may be sent without TLS to another machine.
pub const ALLOW_PLAINTEXT: &str = "BELFRY_ALLOW_PLAINTEXT";
/// The URL of the PostgreSQL database that a server keeps its data in.
pub const POSTGRES: &str = "BELFRY_POSTGRES";

/// Those that prove who a program is, which it must not pass on.
pub const CREDENTIALS: [&str; 7] = [
    POSTGRES,
    TOKEN,
    TOKEN_FILE,
    TLS_CLIENT_CERT,
    TLS_CLIENT_KEY,
    "OTEL_EXPORTER_OTLP_HEADERS",
    "OTEL_EXPORTER_OTLP_TRACES_HEADERS",
];
