//! Connection URLs, as libpq, JDBC and hosted providers write them.

use std::{fmt, path::PathBuf, str::FromStr, time::Duration};

use percent_encoding::percent_decode_str;
use tokio_postgres::{
    Config,
    config::{Host, SslMode, TargetSessionAttrs},
};

use super::tls::{Check, TlsOptions};

const FORM: &str = "expected postgres://USER:PASSWORD@HOST:PORT/DATABASE, with any special \
                    characters in the password percent-encoded";
const DEFAULT_PORT: u16 = 5432;
/// For each of a host's addresses.
const CONNECT_TIME: Duration = Duration::from_secs(2);
const DEFAULT_SCHEMA: &str = "belfry";
const DEFAULT_CONNECTIONS: usize = 9;
const MAX_CONNECTIONS: usize = 1000;
const MAX_SCHEMA_BYTES: usize = 63;
/// Keeps firewalls from forgetting an idle connection.
const KEEPALIVE: Duration = Duration::from_secs(30);

/// Where a PostgreSQL database is, and how to connect to it. It never shows its password, and no
/// error in parsing one does.
#[derive(Clone)]
pub struct PostgresUrl {
    /// One for each host, so that each gets its own time to answer.
    pub(super) hosts: Vec<Config>,
    pub(super) tls: TlsOptions,
    pub(super) schema: String,
    pub(super) connections: usize,
}

impl FromStr for PostgresUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (scheme, rest) = text.trim().split_once("://").ok_or(FORM)?;
        let scheme = scheme.to_ascii_lowercase();
        if !["postgres", "postgresql", "jdbc:postgresql"].contains(&&*scheme) {
            return Err(FORM.into());
        }
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (credentials, place) = place.rsplit_once('@').unwrap_or(("", place));
        let (hosts, database) = place.split_once('/').unwrap_or((place, ""));
        if database.contains('=') {
            return Err(format!("its options must follow a \"?\"; {FORM}"));
        }
        let (tls, schema) = (TlsOptions::default(), DEFAULT_SCHEMA.into());
        let mut url = Self { hosts: Vec::new(), tls, schema, connections: DEFAULT_CONNECTIONS };

        let (mut places, mut others) = (Places::new(hosts)?, Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').ok_or(FORM)?;
            let value = decode(value)?;
            if !places.take_option(name, &value) && !url.take_option(name, &value)? {
                // The library would take it for the end of the credentials.
                others.push(pair.replace('@', "%40"));
            }
        }
        let config = format!("postgres:///{database}?{}", others.join("&")).parse();
        // What seems to be an option may be a part of the password.
        let config =
            config.map_err(|error| match query.contains('@') || query.contains("password") {
                true => format!("it has an unknown or malformed option; {FORM}"),
                false => super::connection::describe(&error),
            })?;
        url.hosts = places.each_with(&url.complete(config, credentials)?)?;
        Ok(url)
    }
}

/// The servers that a URL names. As in libpq, options replace what stands before the database.
struct Places {
    hosts: Vec<String>,
    ports: Vec<String>,
    addresses: Vec<String>,
}

impl Places {
    fn new(text: &str) -> Result<Self, String> {
        let split = |place: &str| {
            let with_port = place.rsplit_once(':').filter(|_| !place.ends_with(']'));
            let (host, port) = with_port.unwrap_or((place, ""));
            Ok::<_, String>((decode(host.trim_matches(['[', ']']))?, port.to_owned()))
        };
        let (hosts, ports) = text.split(',').map(split).collect::<Result<_, _>>()?;
        Ok(Self { hosts, ports, addresses: Vec::new() })
    }

    fn take_option(&mut self, name: &str, value: &str) -> bool {
        let list = match name {
            "host" => &mut self.hosts,
            "port" => &mut self.ports,
            "hostaddr" => &mut self.addresses,
            _ => return false,
        };
        *list = value.split(',').map(String::from).collect();
        true
    }

    fn each_with(&self, settings: &Config) -> Result<Vec<Config>, String> {
        let one = |index: usize| {
            let (mut config, address) = (settings.clone(), self.addresses.get(index));
            let host = self.hosts.get(index).filter(|host| !host.is_empty()).or(address);
            config.host(host.ok_or_else(|| format!("it names no host; {FORM}"))?);
            if let Some(address) = address {
                config.hostaddr(address.parse().map_err(|_| "hostaddr: expected an IP address")?);
            }
            let port = self.ports.get(index).or(self.ports.first()).filter(|port| !port.is_empty());
            let port = port.map_or(Ok(DEFAULT_PORT), |port| port.parse());
            config.port(port.map_err(|_| format!("its port is not a number; {FORM}"))?);
            Ok(config)
        };
        (0..self.hosts.len().max(self.addresses.len())).map(one).collect()
    }
}

impl PostgresUrl {
    /// The schema that holds Belfry's tables.
    pub fn schema(&self) -> &str {
        &self.schema
    }

    /// The first host and its port, unless that is a Unix socket.
    pub fn first_host(&self) -> Option<(&str, u16)> {
        let config = self.hosts.first()?;
        let Host::Tcp(host) = config.get_hosts().first()? else { return None };
        Some((host, *config.get_ports().first().unwrap_or(&DEFAULT_PORT)))
    }

    /// Says whether the option is one that the library does not know.
    fn take_option(&mut self, name: &str, value: &str) -> Result<bool, String> {
        let expected = |what: &str| format!("{name}: expected {what}, got {value:?}");
        match name {
            "sslmode" => {
                self.tls.check = match &*value.to_ascii_lowercase() {
                    "disable" => Check::NoTls,
                    "allow" | "prefer" => Check::IfOffered,
                    "require" => Check::Encrypted,
                    "verify-ca" => Check::Authority,
                    "verify-full" => Check::AuthorityAndName,
                    _ => {
                        return Err(expected("disable, prefer, require, verify-ca or verify-full"));
                    }
                }
            }
            "ssl" => match value {
                "true" if self.tls.check == Check::IfOffered => {
                    self.tls.check = Check::AuthorityAndName;
                }
                "require" => self.tls.check = Check::Encrypted,
                // To JDBC, that leaves it to `sslmode`.
                "true" | "false" => {}
                _ => return Err(expected("true or false")),
            },
            "sslrootcert" => self.tls.authorities = Some(PathBuf::from(value)),
            "sslcert" => self.tls.certificate = Some(PathBuf::from(value)),
            "sslkey" => self.tls.key = Some(PathBuf::from(value)),
            "schema" | "currentSchema" => {
                let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
                if !(1..=MAX_SCHEMA_BYTES).contains(&value.len()) || !value.chars().all(is_plain) {
                    return Err(expected("up to 63 lower-case letters, digits and \"_\""));
                }
                self.schema = value.into();
            }
            "connection_limit" => {
                let number = value.parse().ok().filter(|n| (2..=MAX_CONNECTIONS).contains(n));
                self.connections = number.ok_or_else(|| expected("a number from 2 to 1000"))?;
            }
            "target_session_attrs" | "targetServerType" => {
                if !["any", "read-write", "primary", "master"].contains(&value) {
                    return Err(expected("primary, since Belfry writes"));
                }
            }
            "load_balance_hosts" if value != "disable" => return Err(expected("disable")),
            // They ask for nothing to be kept in the session, and nothing ever is.
            "pgbouncer" | "supa" => {}
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn complete(&self, mut config: Config, credentials: &str) -> Result<Config, String> {
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        if !user.is_empty() {
            config.user(decode(user)?);
        }
        if !password.is_empty() {
            config.password(percent_decode_str(password).collect::<Vec<u8>>());
        }
        if config.get_application_name().is_none() {
            config.application_name("belfry");
        }
        config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(CONNECT_TIME));
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        config.keepalives_idle(config.get_keepalives_idle().min(KEEPALIVE));
        config.ssl_mode(match self.tls.effective_check() {
            Check::NoTls => SslMode::Disable,
            Check::IfOffered => SslMode::Prefer,
            _ => SslMode::Require,
        });
        Ok(config)
    }
}

fn decode(text: &str) -> Result<String, String> {
    percent_decode_str(text).decode_utf8().map(String::from).map_err(|_| FORM.into())
}

impl fmt::Display for PostgresUrl {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let hosts: Vec<_> = self.hosts.iter().map(place).collect();
        let database = self.hosts.first().and_then(Config::get_dbname).unwrap_or_default();
        write!(f, "{}/{database}", hosts.join(","))
    }
}

impl fmt::Debug for PostgresUrl {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

pub(super) fn place(config: &Config) -> String {
    let port = config.get_ports().first().unwrap_or(&DEFAULT_PORT);
    match config.get_hosts().first() {
        Some(Host::Tcp(name)) => format!("{name}:{port}"),
        Some(Host::Unix(folder)) => folder.display().to_string(),
        None => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> PostgresUrl {
        text.parse().unwrap()
    }

    #[test]
    fn takes_urls_as_providers_write_them() {
        let cases = [
            (" postgres://u:p@db.example/app\r\n", "db.example:5432/app", Check::IfOffered),
            (
                "postgresql://u:p@db.example/app?sslmode=require&channel_binding=require&options=endpoint%3Da",
                "db.example:5432/app",
                Check::Encrypted,
            ),
            (
                "postgres://u:p@a:1,[::1]:2/app?sslmode=verify-full&target_session_attrs=read-write",
                "a:1,::1:2/app",
                Check::AuthorityAndName,
            ),
            ("postgres://u:p@a/b?sslrootcert=system", "a:5432/b", Check::AuthorityAndName),
            ("postgres://u:p@a/b?sslmode=require&sslrootcert=ca.pem", "a:5432/b", Check::Authority),
            ("postgres://u:p@a:6543/b?pgbouncer=true&sslmode=DISABLE", "a:6543/b", Check::NoTls),
            (
                "jdbc:postgresql://a/b?user=u&password=p&ssl=true",
                "a:5432/b",
                Check::AuthorityAndName,
            ),
            (
                "postgres://u:p@localhost/b?host=/cloudsql/p:r:i",
                "/cloudsql/p:r:i/b",
                Check::IfOffered,
            ),
            (
                "postgres://u:p@x/b?host=a,c&port=6432&ssl=require",
                "a:6432,c:6432/b",
                Check::Encrypted,
            ),
            (
                "postgres://u:p@/b?hostaddr=::1&targetServerType=primary",
                "::1:5432/b",
                Check::IfOffered,
            ),
            ("postgres://u:p@/b?host=/run/postgresql", "/run/postgresql/b", Check::IfOffered),
        ];
        for (text, shown, check) in cases {
            let url = parse(text);
            assert_eq!((&*url.to_string(), url.tls.effective_check()), (shown, check), "{text}");
            for host in url.hosts {
                assert_eq!((host.get_user(), host.get_password()), (Some("u"), Some(&b"p"[..])));
            }
        }
    }

    #[test]
    fn a_password_may_have_special_characters() {
        for text in ["postgres://me%40a:p%40%2F:s@h/d", "postgres://me@a:p@/:s@h/d"] {
            let host = &parse(text).hosts[0];
            assert_eq!((host.get_user(), host.get_password()), (Some("me@a"), Some(&b"p@/:s"[..])));
        }
    }

    #[test]
    fn a_mistake_is_named_and_the_password_is_not() {
        let cases = [
            ("host=a password=hunter2", "expected postgres://"),
            ("mysql://u:hunter2@a/b", "expected postgres://"),
            ("postgres://u:a?hunter2=c@a/b", "percent-encoded"),
            ("postgres://u@a/b;password=hunter2", "must follow"),
            ("postgres://u@a/b?password=a&hunter2=c", "unknown or malformed"),
            ("postgres://u:hunter2/x", "port"),
            ("postgres://u:hunter2@a/b?target_session_attrs=standby", "primary"),
            ("postgres://u:hunter2@/b", "no host"),
            ("postgres://u:hunter2@a:port/b", "port"),
            ("postgres://u:hunter2@a/b?sslmode=strict", "verify-full"),
            ("postgres://u:hunter2@a/b?colour=red", "colour"),
            ("postgres://u:hunter2@a/b?schema=a%22b", "lower-case"),
            ("postgres://u:hunter2@a/b?connection_limit=1", "from 2"),
        ];
        for (text, part) in cases {
            let error = text.parse::<PostgresUrl>().unwrap_err();
            assert!(error.contains(part) && !error.contains("hunter2"), "{text}: {error}");
        }
    }
}
