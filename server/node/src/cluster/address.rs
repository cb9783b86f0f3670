//! The address at which other nodes reach this one.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    str::FromStr,
};

use belfry_store::postgres::PostgresUrl;
use http::uri::Authority;
use tokio::net::UdpSocket;

use crate::{Config, StartError};

/// `HOST:PORT`, perhaps after `http://` or `https://`.
#[derive(Clone, Debug)]
pub struct Advertised {
    has_tls: Option<bool>,
    authority: Authority,
}

impl FromStr for Advertised {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let expected =
            "expected a host and a port that other nodes can reach, such as 10.0.0.5:7470";
        let (has_tls, rest) = match text.trim().split_once("://") {
            None => (None, text.trim()),
            Some(("http", rest)) => (Some(false), rest),
            Some(("https", rest)) => (Some(true), rest),
            Some(_) => return Err(expected),
        };
        let authority: Authority = rest.trim_end_matches('/').parse().map_err(|_| expected)?;
        let is_any =
            authority.as_str().parse().is_ok_and(|it: SocketAddr| it.ip().is_unspecified());
        let is_whole = authority.port_u16().is_some_and(|port| port > 0) && !rest.contains('@');
        let is_fit = is_whole && !is_any && !authority.host().is_empty();
        is_fit.then_some(Self { has_tls, authority }).ok_or(expected)
    }
}

/// This node's URL, given where it has come to listen.
pub(crate) async fn choose(
    config: &Config,
    database: &PostgresUrl,
    mut listening: SocketAddr,
) -> Result<String, StartError> {
    let url = |has_tls, place: &dyn std::fmt::Display| {
        format!("{}://{place}", if has_tls { "https" } else { "http" })
    };
    let speaks_tls = config.tls.is_some();
    if let Some(Advertised { has_tls, authority }) = &config.advertise {
        let has_tls = has_tls.unwrap_or(speaks_tls);
        if has_tls != speaks_tls && !(has_tls && config.behind_tls_proxy) {
            let own = url(speaks_tls, authority);
            return Err(StartError::Setting(format!("--advertise: this node speaks {own}")));
        }
        return Ok(url(has_tls, authority));
    }
    if listening.ip().is_unspecified() {
        // A database on loopback may be a proxy for one that other machines share.
        let routed = towards(database, listening.is_ipv4()).await.filter(|ip| !ip.is_loopback());
        listening.set_ip(routed.or_else(only_address).ok_or_else(|| {
            StartError::Setting(format!(
                "other nodes cannot reach {listening}; name this node's address with --advertise"
            ))
        })?);
    }
    Ok(url(speaks_tls, &listening))
}

/// This machine's IPv4 address, unless it has several. With none, other nodes can only be on it.
fn only_address() -> Option<IpAddr> {
    let interfaces = nix::ifaddrs::getifaddrs().ok()?;
    let own = interfaces.filter_map(|interface| Some(interface.address?.as_sockaddr_in()?.ip()));
    match own.filter(|address| !address.is_loopback()).collect::<Vec<_>>()[..] {
        [] => Some(Ipv4Addr::LOCALHOST.into()),
        [only] => Some(only.into()),
        _ => None,
    }
}

/// This machine's address on its way to the database. Connecting a datagram socket sends nothing.
async fn towards(database: &PostgresUrl, only_ipv4: bool) -> Option<IpAddr> {
    let targets = tokio::net::lookup_host(database.first_host()?).await.ok()?;
    let target = targets.filter(|it| it.is_ipv4() || !only_ipv4).min_by_key(SocketAddr::is_ipv6)?;
    let any: IpAddr =
        if target.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).await.ok()?;
    socket.connect(target).await.ok()?;
    Some(socket.local_addr().ok()?.ip())
}
