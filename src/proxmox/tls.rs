//! Which certificates are accepted.

use std::sync::Arc;

use reqwest::{Certificate, ClientBuilder};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, SignatureScheme};
use sha2::{Digest, Sha256};

use crate::config::{Trust, read_text};

pub fn apply(builder: ClientBuilder, trust: &Trust) -> Result<ClientBuilder, String> {
    match trust {
        Trust::Any => Ok(builder.tls_danger_accept_invalid_certs(true)),
        Trust::SystemRoots => Ok(builder),
        Trust::CaFile(path) => {
            let unusable = |cause: &str| {
                format!(
                    "PROXMOX_CA_FILE {} cannot be used: {cause}.",
                    path.display()
                )
            };
            let pem = read_text(path).map_err(|cause| unusable(&cause.to_string()))?;
            let roots = Certificate::from_pem_bundle(pem.as_bytes())
                .ok()
                .filter(|roots| !roots.is_empty());
            Ok(builder
                .tls_certs_only(roots.ok_or_else(|| unusable("it holds no PEM certificate"))?))
        }
        Trust::Pins(pins) => {
            let provider = Arc::new(aws_lc_rs::default_provider());
            let config = ClientConfig::builder_with_provider(provider.clone())
                .with_safe_default_protocol_versions()
                .map_err(|cause| format!("TLS cannot be set up: {cause}."))?
                .dangerous()
                .with_custom_certificate_verifier(Arc::new(Pinned {
                    pins: pins.clone(),
                    provider,
                }))
                .with_no_client_auth();
            Ok(builder.tls_backend_preconfigured(config))
        }
    }
}

/// A certificate's SHA-256 fingerprint, as the web interface shows it.
pub fn fingerprint(certificate: &[u8]) -> String {
    let pairs: Vec<_> = Sha256::digest(certificate)
        .iter()
        .map(|byte| format!("{byte:02X}"))
        .collect();
    pairs.join(":")
}

/// What to say about `error`, if it is a failure of TLS and not of the network.
pub fn explain(error: &(dyn std::error::Error + 'static)) -> Option<String> {
    if let Some(error) = error.downcast_ref::<rustls::Error>() {
        return Some(match error {
            rustls::Error::General(mismatch) => format!("TLS failed: {mismatch}"),
            rustls::Error::InvalidCertificate(why) => format!(
                "TLS failed: the certificate is not trusted ({why}). Pin it with \
                 PROXMOX_TLS_FINGERPRINT (`proxmox-mcp doctor` prints it), or name its CA in \
                 PROXMOX_CA_FILE"
            ),
            other => format!("TLS failed: {other}. Check that this is the API's HTTPS port"),
        });
    }
    // An I/O error's source skips the error that it wraps.
    match error.downcast_ref::<std::io::Error>() {
        Some(io) => explain(io.get_ref()?),
        None => explain(error.source()?),
    }
}

#[derive(Debug)]
struct Pinned {
    pins: Vec<[u8; 32]>,
    provider: Arc<CryptoProvider>,
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.pins.contains(&Sha256::digest(certificate).into()) {
            return Ok(ServerCertVerified::assertion());
        }
        Err(rustls::Error::General(format!(
            "the certificate's fingerprint {} is not in PROXMOX_TLS_FINGERPRINT. If it was \
             renewed, compare it on the node and update the setting",
            fingerprint(certificate)
        )))
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(
            message,
            certificate,
            signed,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(
            message,
            certificate,
            signed,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider
            .signature_verification_algorithms
            .supported_schemes()
    }
}
