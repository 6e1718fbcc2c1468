//! Keys and certificates.

use std::fmt::Display;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ipc_core::{Error, Result};
use quinn_proto::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use quinn_proto::{ClientConfig, ServerConfig};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::version::TLS13;
use rustls::{CertificateError, DigitallySignedStruct, RootCertStore, SignatureScheme};

use crate::published_cert;

/// The name in the certificate that a listener makes for itself.
pub(crate) const LOCAL_NAME: &str = "localhost";
const PROTOCOL: &[u8] = b"ipc-transport";
/// The date at which such a certificate is checked, in seconds since 1970. Its key lives only as
/// long as its listener, so its dates say nothing, and a clock that is wrong must not matter.
const LOCAL_DATE: Duration = Duration::from_secs(1_000_000_000);

/// A listener with a new key, and its self-signed certificate.
pub(crate) fn fresh_server() -> Result<(ServerConfig, CertificateDer<'static>)> {
    let made = rcgen::generate_simple_self_signed([LOCAL_NAME.to_owned()]).map_err(set_up)?;
    let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
    let certificate = made.cert.der().clone();
    Ok((server(vec![certificate.clone()], key, set_up)?, certificate))
}

/// A listener with the user's certificate and key.
pub(crate) fn server_from(folder: &Path) -> Result<ServerConfig> {
    let (chain, path) = (certificates(&folder.join("cert.pem"))?, folder.join("key.pem"));
    let key = PrivateKeyDer::from_pem_file(&path)
        .map_err(|cause| unusable(&path, cause, "the private key of cert.pem"))?;
    server(chain, key, |cause| unusable(&path, cause, "the private key of cert.pem"))
}

fn server(
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
    mismatched: impl FnOnce(rustls::Error) -> Error,
) -> Result<ServerConfig> {
    let mut tls = rustls::ServerConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&TLS13])
        .map_err(set_up)?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .map_err(mismatched)?;
    tls.alpn_protocols = vec![PROTOCOL.into()];
    tls.send_tls13_tickets = 0;
    Ok(ServerConfig::with_crypto(Arc::new(QuicServerConfig::try_from(tls).map_err(set_up)?)))
}

/// A client that trusts the user's authorities.
pub(crate) fn client_from(folder: &Path) -> Result<ClientConfig> {
    let path = folder.join("ca.pem");
    client(trusting(certificates(&path)?).map_err(|cause| unusable(&path, cause, "certificates"))?)
}

/// A client that trusts one self-signed certificate.
pub(crate) fn client_of(certificate: &[u8]) -> Result<ClientConfig> {
    client(Arc::new(SelfMade { provider: provider(), known: Some(certificate.into()) }))
}

/// A client that trusts this user's listeners on this machine.
pub(crate) fn vouched_client() -> Result<ClientConfig> {
    client(Arc::new(SelfMade { provider: provider(), known: None }))
}

fn client(verifier: Arc<dyn ServerCertVerifier>) -> Result<ClientConfig> {
    // rustls puts every choice of verifier behind `dangerous`. Each of ours makes webpki's checks.
    let mut tls = rustls::ClientConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&TLS13])
        .map_err(set_up)?
        .dangerous()
        .with_custom_certificate_verifier(verifier)
        .with_no_client_auth();
    tls.alpn_protocols = vec![PROTOCOL.into()];
    Ok(ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls).map_err(set_up)?)))
}

fn trusting<'a>(
    roots: impl IntoIterator<Item = CertificateDer<'a>>,
) -> Result<Arc<WebPkiServerVerifier>, rustls::Error> {
    let mut store = RootCertStore::empty();
    roots.into_iter().try_for_each(|root| store.add(root))?;
    WebPkiServerVerifier::builder_with_provider(Arc::new(store), provider())
        .build()
        .map_err(|cause| rustls::Error::General(cause.to_string()))
}

/// The default ciphers, with the fastest first.
fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, which the docs say")]
    let mut provider = ring::default_provider();
    provider
        .cipher_suites
        .sort_by_key(|suite| *suite != ring::cipher_suite::TLS13_AES_128_GCM_SHA256);
    Arc::new(provider)
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_file_iter(path)
        .and_then(|found| found.collect::<Result<Vec<_>, _>>())
        .and_then(|found| if found.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(found) })
        .map_err(|cause| unusable(path, cause, "certificates"))
}

fn unusable(path: &Path, cause: impl Display, contents: &str) -> Error {
    let cause = io::Error::other(format!("{cause}; it must hold {contents} in PEM"));
    Error::io(format_args!("use {}", path.display()), cause)
}

fn set_up(cause: impl Display) -> Error {
    Error::io("set up TLS", io::Error::other(cause.to_string()))
}

/// The error for a handshake that TLS ended on this side.
pub(crate) fn rejected(reason: &str) -> Error {
    // quinn passes on only the words of rustls's error. Those about a published certificate come
    // with their own advice.
    let general = rustls::Error::General(String::new()).to_string();
    let text = if let Some(ours) = reason.strip_prefix(&general) {
        ours.to_owned()
    } else if reason.contains("verification time") {
        format!("{reason}; check this machine's clock, or renew cert.pem")
    } else {
        format!(
            "{reason}; give both sides `Options::certificates`, \
             where ca.pem has signed a cert.pem that is valid for the host"
        )
    };
    Error::io("verify the listener", io::Error::other(text))
}

/// Verifies a certificate that a listener made for itself, with that certificate as the one root.
#[derive(Debug)]
struct SelfMade {
    provider: Arc<CryptoProvider>,
    /// The one to expect. Without it, the certificate must be [published](published_cert).
    known: Option<Vec<u8>>,
}

impl ServerCertVerifier for SelfMade {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        _now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match &self.known {
            Some(known) if **known == **certificate => {}
            Some(_) => return Err(CertificateError::UnknownIssuer.into()),
            None => published_cert::check(certificate).map_err(rustls::Error::General)?,
        }
        trusting([certificate.clone()])?.verify_server_cert(
            certificate,
            intermediates,
            name,
            ocsp,
            UnixTime::since_unix_epoch(LOCAL_DATE),
        )
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        rustls::crypto::verify_tls12_signature(message, certificate, signed, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        rustls::crypto::verify_tls13_signature(message, certificate, signed, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
