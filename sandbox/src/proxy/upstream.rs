//! The proxy's own connections.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Certificate, Client};
use tokio::net::{TcpStream, lookup_host};

const CONNECT_LIMIT: Duration = Duration::from_secs(20);

/// It passes everything on as it is: a redirect goes back to the command, and so through the list again.
pub fn client(authorities: &str) -> reqwest::Result<Client> {
    Client::builder()
        .tls_certs_merge(Certificate::from_pem_bundle(authorities.as_bytes())?)
        .dns_resolver(Guarded)
        .connect_timeout(CONNECT_LIMIT)
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .http1_only()
        .no_proxy()
        .no_gzip()
        .no_brotli()
        .no_deflate()
        .no_zstd()
        .build()
}

pub async fn connect(host: &str, port: u16) -> io::Result<TcpStream> {
    tokio::time::timeout(CONNECT_LIMIT, async { TcpStream::connect(&resolve(host, port).await?[..]).await })
        .await?
}

/// Whoever controls a listed name must not be able to point it at this machine, or at a cloud's metadata.
async fn resolve(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    let is_meant = host == "localhost" || host.parse::<IpAddr>().is_ok();
    let found: Vec<_> =
        lookup_host((host, port)).await?.filter(|it| is_meant || !is_local(it.ip())).collect();
    if found.is_empty() {
        return Err(io::Error::other("its name leads to a loopback or link-local address"));
    }
    Ok(found)
}

fn is_local(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(it) => it.is_loopback() || it.is_link_local() || it.is_unspecified(),
        IpAddr::V6(it) => it.is_loopback() || it.is_unicast_link_local() || it.is_unspecified(),
    }
}

struct Guarded;

impl Resolve for Guarded {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move { Ok(Box::new(resolve(name.as_str(), 0).await?.into_iter()) as Addrs) })
    }
}
