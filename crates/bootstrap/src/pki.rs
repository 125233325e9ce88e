//! Certificates and keys, made on this machine.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize, Serializer};

const DAY: SignedDuration = SignedDuration::from_hours(24);
const AUTHORITY_DAYS: i32 = 10 * 365;
/// A lab that is brought up to date once a season never sees a certificate expire.
const RENEW_WITHIN_DAYS: i32 = 120;

/// A certificate and its key, both as PEM.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Certified {
    pub certificate: String,
    #[serde(serialize_with = "expose")]
    pub key: SecretString,
}

pub(crate) fn expose<S: Serializer>(secret: &SecretString, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(secret.expose_secret())
}

impl Certified {
    pub(crate) fn authority(name: &str) -> Result<Self> {
        let (key, mut params) = (KeyPair::generate()?, params(name, AUTHORITY_DAYS));
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages.push(KeyUsagePurpose::KeyCertSign);
        Ok(Self { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem().into() })
    }

    /// A client certificate from this authority, for a user in a group.
    pub(crate) fn client(&self, user: &str, group: &str, days: i32) -> Result<Self> {
        let issuer = Issuer::from_ca_cert_pem(&self.certificate, KeyPair::from_pem(self.key.expose_secret())?)?;
        let (key, mut params) = (KeyPair::generate()?, params(user, days));
        params.distinguished_name.push(DnType::OrganizationName, group);
        params.extended_key_usages.push(ExtendedKeyUsagePurpose::ClientAuth);
        Ok(Self { certificate: params.signed_by(&key, &issuer)?.pem(), key: key.serialize_pem().into() })
    }
}

/// Valid since yesterday, so that a clock that is behind accepts it.
fn params(name: &str, days: i32) -> CertificateParams {
    let date_in = |days: i32| {
        let date = (Timestamp::now() + DAY * days).to_zoned(TimeZone::UTC).date();
        rcgen::date_time_ymd(date.year().into(), date.month().cast_unsigned(), date.day().cast_unsigned())
    };
    let mut params = CertificateParams::default();
    (params.not_before, params.not_after) = (date_in(-1), date_in(days + 1));
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.key_usages.push(KeyUsagePurpose::DigitalSignature);
    params
}

/// The first certificate in a PEM text.
pub fn der(pem: &[u8]) -> Result<Vec<u8>> {
    Ok(x509_parser::pem::parse_x509_pem(pem).context("not a PEM certificate")?.1.contents)
}

pub fn expiry(der: &[u8]) -> Result<Timestamp> {
    let (_, certificate) = x509_parser::parse_x509_certificate(der).context("not a certificate")?;
    Ok(Timestamp::from_second(certificate.validity().not_after.timestamp())?)
}

pub fn is_due(expiry: Timestamp, now: Timestamp) -> bool {
    expiry.duration_since(now) < DAY * RENEW_WITHIN_DAYS
}

pub(crate) fn base64(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}

/// Lower-case letters and digits.
pub(crate) fn random_word(length: usize) -> String {
    (0..length).filter_map(|_| char::from_digit(rand::random_range(0..36), 36)).collect()
}
