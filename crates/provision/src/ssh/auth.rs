use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use plan::Fault;
use russh::client::{Handle, Handler};
use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::AgentClient;
use russh::keys::ssh_key::LineEnding;
use russh::keys::ssh_key::private::Ed25519Keypair;
use russh::keys::{self, HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKey};
use secrecy::{ExposeSecret, SecretString};

/// The keys to offer, in order. A server allows few attempts, so the agent's other keys come last.
#[derive(Clone)]
pub(super) struct Identities {
    pub lab_key: Option<SecretString>,
    pub files: Vec<PathBuf>,
    pub any_agent_key: bool,
}

enum Offer {
    Key(Arc<PrivateKey>),
    Agent(Box<PublicKey>),
}

/// A new ed25519 private key, in OpenSSH's format.
pub fn generate_key() -> Result<SecretString> {
    let key = PrivateKey::from(Ed25519Keypair::from_seed(&rand::random()));
    Ok(key.to_openssh(LineEnding::LF)?.as_str().into())
}

pub fn public_key_of(private_key: &SecretString) -> Result<String> {
    Ok(PrivateKey::from_openssh(private_key.expose_secret())?.public_key().to_openssh()?)
}

/// The user's own keys: the lab file's, the usual files', and failing those the agent's.
pub async fn user_public_keys(identity_file: Option<&Path>) -> Vec<String> {
    let files = identity_file.map(Path::to_owned).into_iter().chain(default_key_files());
    let mut keys: Vec<_> = files.filter_map(|file| public_half(&file)).collect();
    if keys.is_empty() {
        keys = agent_keys().await;
    }
    keys.iter().filter_map(|key| PublicKey::from(key.key_data().clone()).to_openssh().ok()).collect()
}

pub(super) fn default_key_files() -> impl Iterator<Item = PathBuf> {
    let folder = std::env::home_dir().unwrap_or_default().join(".ssh");
    ["id_ed25519", "id_ecdsa", "id_rsa"].into_iter().map(move |name| folder.join(name)).filter(|file| file.exists())
}

pub(super) async fn log_in<H: Handler>(session: &mut Handle<H>, user: &str, identities: &Identities) -> Result<()> {
    let (offers, unusable) = offers(identities).await?;
    let tried = offers.len();
    for offer in offers {
        let result = match offer {
            Offer::Key(key) => {
                let hash = rsa_hash(session, key.public_key()).await?;
                session.authenticate_publickey(user, PrivateKeyWithHashAlg::new(key, hash)).await?
            }
            Offer::Agent(key) => {
                let hash = rsa_hash(session, &key).await?;
                session.authenticate_publickey_with(user, *key, hash, &mut AgentClient::connect_env().await?).await?
            }
        };
        if result.success() {
            return Ok(());
        }
    }
    let unusable: String = unusable.iter().map(|problem| format!("; {problem}")).collect();
    let message = format!("the login as {user} was refused with each of {tried} keys{unusable}");
    bail!(
        Fault::new(message)
            .hint("authorise a key with `ssh-copy-id`, and name it in [ssh] identity_file or `ssh-add` it")
    )
}

/// Also says why a key file cannot be used.
async fn offers(identities: &Identities) -> Result<(Vec<Offer>, Vec<String>)> {
    let (mut offers, mut unusable) = (Vec::new(), Vec::new());
    if let Some(key) = &identities.lab_key {
        offers.push(Offer::Key(Arc::new(PrivateKey::from_openssh(key.expose_secret()).context("the lab's SSH key")?)));
    }
    let mut in_agent = agent_keys().await;
    for file in &identities.files {
        let public = public_half(file);
        let held = in_agent.iter().position(|key| Some(key.key_data()) == public.as_ref().map(PublicKey::key_data));
        match (keys::load_secret_key(file, None), held.map(|index| in_agent.remove(index))) {
            (Ok(key), _) => offers.push(Offer::Key(Arc::new(key))),
            (Err(_), Some(key)) => offers.push(Offer::Agent(Box::new(key))),
            (Err(keys::Error::KeyIsEncrypted), None) => {
                unusable.push(format!("{} has a passphrase and is not in the agent", file.display()));
            }
            (Err(error), None) => unusable.push(format!("cannot use {}: {error}", file.display())),
        }
    }
    if identities.any_agent_key {
        offers.extend(in_agent.into_iter().map(|key| Offer::Agent(Box::new(key))));
    }
    Ok((offers, unusable))
}

/// OpenSSH's private key files keep it in the clear, even under a passphrase.
fn public_half(file: &Path) -> Option<PublicKey> {
    let from_private = PrivateKey::from_openssh(std::fs::read(file).ok()?).map(|key| key.public_key().clone());
    from_private.ok().or_else(|| keys::load_public_key(file.with_added_extension("pub")).ok())
}

async fn agent_keys() -> Vec<PublicKey> {
    let Ok(mut agent) = AgentClient::connect_env().await else { return Vec::new() };
    let identities = agent.request_identities().await.unwrap_or_default().into_iter();
    identities
        .filter_map(|identity| match identity {
            AgentIdentity::PublicKey { key, .. } => Some(key),
            AgentIdentity::Certificate { .. } => None,
        })
        .collect()
}

async fn rsa_hash<H: Handler>(session: &Handle<H>, key: &PublicKey) -> Result<Option<HashAlg>> {
    Ok(if key.algorithm().is_rsa() { session.best_supported_rsa_hash().await?.flatten() } else { None })
}
