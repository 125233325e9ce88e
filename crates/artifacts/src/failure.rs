//! What servers and networks do wrong, as plain messages that hold no URL: a URL can hold credentials.

use anyhow::anyhow;
use oci_client::errors::{OciDistributionError, OciErrorCode};
use plan::Fault;
use reqwest::StatusCode;

use crate::retry::transient;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct NotFound(pub String);

/// Whether the server answered that there is no such file, image, tag or chart.
pub fn is_not_found(error: &anyhow::Error) -> bool {
    error.is::<NotFound>()
}

pub(crate) fn status(code: StatusCode) -> anyhow::Error {
    let message = format!("the server answered {code}");
    match code {
        StatusCode::NOT_FOUND | StatusCode::GONE => NotFound(message).into(),
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => refused(message),
        StatusCode::TOO_MANY_REQUESTS => {
            transient(anyhow!(message)).context(Fault::new("rate limited").hint("try again later, or use a mirror"))
        }
        _ if code.is_server_error() || code == StatusCode::REQUEST_TIMEOUT => transient(anyhow!(message)),
        _ => anyhow!(message),
    }
}

pub(crate) fn corrupt(mismatch: anyhow::Error) -> anyhow::Error {
    let hint = "run again; if it stays so, the server or mirror has a wrong file or a wrong checksum";
    mismatch.context(Fault::new("the file is corrupt and was discarded").hint(hint))
}

fn refused(message: String) -> anyhow::Error {
    Fault::new(message).hint("check the name, and the credentials if it is private").into()
}

pub(crate) fn network(error: reqwest::Error) -> anyhow::Error {
    let error = error.without_url();
    if error.is_builder() || error.is_redirect() {
        return error.into();
    }
    let what = match (error.is_connect(), error.is_timeout()) {
        (true, _) => "cannot connect",
        (false, true) => "the server stopped sending",
        (false, false) => "the connection broke",
    };
    let cause = anyhow!("{}", anyhow::Error::new(error).root_cause());
    transient(cause).context(Fault::new(what).hint("check the network, the mirror and HTTPS_PROXY, then run again"))
}

/// A registry's stream wraps the HTTP client's errors, and adds its own check of the digest.
pub(crate) fn registry_stream(error: std::io::Error) -> anyhow::Error {
    error.downcast().map_or_else(|error| corrupt(error.into()), network)
}

pub(crate) fn registry(error: OciDistributionError) -> anyhow::Error {
    match error {
        OciDistributionError::RequestError(error) => network(error),
        OciDistributionError::UnauthorizedError { .. } => status(StatusCode::UNAUTHORIZED),
        OciDistributionError::AuthenticationFailure(_) => refused("the registry gave no access token".into()),
        OciDistributionError::ServerError { code, .. } => StatusCode::from_u16(code).map_or_else(Into::into, status),
        OciDistributionError::RegistryError { envelope, .. } => match envelope.errors.first() {
            Some(first) => registry_code(&first.code, &first.message),
            None => anyhow!("the registry refused, and gave no reason"),
        },
        other => other.into(),
    }
}

fn registry_code(code: &OciErrorCode, text: &str) -> anyhow::Error {
    let message = format!("the registry answered {text:?}");
    match code {
        OciErrorCode::ManifestUnknown | OciErrorCode::NameUnknown | OciErrorCode::NotFound => NotFound(message).into(),
        OciErrorCode::Unauthorized | OciErrorCode::Denied => refused(message),
        OciErrorCode::Toomanyrequests => status(StatusCode::TOO_MANY_REQUESTS),
        _ => anyhow!(message),
    }
}
