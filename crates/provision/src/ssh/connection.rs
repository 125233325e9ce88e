use std::fs::File;
use std::io::Write;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use plan::Fault;
use russh::client::{self, Handle};
use russh::keys::{PublicKey, PublicKeyOrCertificate};
use russh::{ChannelMsg, ChannelReadHalf, cipher};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::known_hosts::{NewHostKey, Trust};
use super::{Destination, Script, auth};

const LOGIN_TIMEOUT: Duration = Duration::from_secs(60);
/// OpenSSH allows ten sessions on a connection, and frees one a moment after it closes.
const SESSIONS: usize = 8;
const OUTPUT_LIMIT: usize = 16 << 20;
/// Reads a length, then that much script, and leaves the rest of the input to it. Any login shell can parse this.
const RUNNER: &str = r#"sh -c 'read -r length && script=$(head -c "$length" && echo .) && [ "$(printf %s "$script" | wc -c)" -gt "$length" ] && eval "${script%.}"'"#;
/// The prelude prints it.
const START_OF_OUTPUT: &str = "\n--homelab--\n";

pub struct Connection {
    session: Handle<HostCheck>,
    sessions: Semaphore,
    /// Trusts only the key that this connection saw.
    pub destination: Destination,
    pub peer: IpAddr,
    pub new_host_key: Option<NewHostKey>,
}

struct HostCheck {
    trust: Trust,
    seen: Arc<OnceLock<(PublicKey, Option<NewHostKey>)>>,
}

impl client::Handler for HostCheck {
    type Error = anyhow::Error;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool> {
        let PublicKeyOrCertificate::PublicKey { key, .. } = shown else { return Ok(false) };
        let _ = self.seen.set((key.clone(), self.trust.check(key)?));
        Ok(true)
    }
}

#[derive(Default)]
struct Output {
    stdout: Vec<u8>,
    stderr: Vec<u8>,
    status: Option<u32>,
}

impl Connection {
    /// `patience` bounds the wait for the host to answer at all.
    pub async fn open(destination: &Destination, patience: Duration) -> Result<Self> {
        let open = async {
            let socket = timeout(patience, TcpStream::connect((destination.host.as_str(), destination.port)));
            let socket = socket.await.map_err(|_| anyhow!("no answer in {} s", patience.as_secs_f32()))??;
            let login = timeout(LOGIN_TIMEOUT, Self::log_in(destination.clone(), socket));
            login.await.map_err(|_| anyhow!("no login in {} s", LOGIN_TIMEOUT.as_secs()))?
        };
        open.await.with_context(|| format!("cannot reach {destination}"))
    }

    async fn log_in(mut destination: Destination, socket: TcpStream) -> Result<Self> {
        socket.set_nodelay(true)?;
        let peer = socket.peer_addr()?.ip();
        let mut config = client::Config::default();
        (config.keepalive_interval, config.keepalive_max) = (Some(Duration::from_secs(10)), 9);
        config.preferred.key.to_mut().sort_by_key(|algorithm| !destination.trust.knows(algorithm));
        // Most of what we send is binaries and images, and AES has instructions of its own.
        config.preferred.cipher.to_mut().sort_by_key(|name| *name != cipher::AES_256_GCM);

        let seen = Arc::default();
        let check = HostCheck { trust: destination.trust.clone(), seen: Arc::clone(&seen) };
        let mut session = client::connect_stream(Arc::new(config), socket, check).await?;
        auth::log_in(&mut session, &destination.user, &destination.identities).await?;
        let (key, new_host_key) = seen.get().cloned().context("the host showed no key")?;
        destination.trust.pin(key);
        Ok(Self { session, sessions: Semaphore::new(SESSIONS), destination, peer, new_host_key })
    }

    pub fn is_closed(&self) -> bool {
        self.session.is_closed()
    }

    /// Runs the script as root and returns its standard output, which is never logged. Its errors are.
    pub async fn run(&self, script: Script) -> Result<String> {
        self.feed(script, stream::empty()).await
    }

    /// The same, with `input` as the script's standard input.
    pub async fn feed(&self, script: Script, input: impl Stream<Item = Result<Bytes>> + Send) -> Result<String> {
        self.converse(script, input, None).await
    }

    /// The same, with the standard output going to a file, however long it is.
    pub async fn run_into(&self, script: Script, file: File) -> Result<()> {
        self.converse(script, stream::empty(), Some(file)).await.map(drop)
    }

    async fn converse(
        &self,
        script: Script,
        input: impl Stream<Item = Result<Bytes>> + Send,
        file: Option<File>,
    ) -> Result<String> {
        let failed = || format!("could not {} on {}", script.purpose, self.destination.host);
        let output = self.exchange(&script, input, file).await.with_context(failed)?;
        let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        tracing::debug!(host = self.destination.host, status = output.status, "{}\n{stderr}", script.purpose);

        match (output.status, stdout.split_once(START_OF_OUTPUT)) {
            (Some(0), Some((_, ours))) => Ok(ours.to_owned()),
            (None, _) => bail!("{}: the connection was lost", failed()),
            (Some(status), Some(_)) => bail!(Fault::new(format!("{}: exit status {status}", failed())).output(&stderr)),
            (Some(_), None) => {
                let said = stderr.lines().chain(stdout.lines()).next().unwrap_or_default().escape_debug();
                let user = &self.destination.user;
                bail!(Fault::new(format!("{} cannot run commands as root: {said}", self.destination)).hint(format!(
                    "log in as root, or put `{user} ALL=(ALL) NOPASSWD: ALL` in /etc/sudoers.d/{user} on that host"
                )))
            }
        }
    }

    async fn exchange(
        &self,
        script: &Script,
        input: impl Stream<Item = Result<Bytes>> + Send,
        file: Option<File>,
    ) -> Result<Output> {
        let text = script.text()?;
        let _session = self.sessions.acquire().await?;
        let (mut reader, writer) = self.session.channel_open_session().await?.split();
        let sudo = if self.destination.user == "root" { "" } else { "sudo -n " };
        writer.exec(true, format!("{sudo}{RUNNER}")).await?;

        let send = async {
            let mut chunks = std::pin::pin!(stream::iter([Ok(format!("{}\n{text}", text.len()).into())]).chain(input));
            while let Some(chunk) = chunks.next().await {
                // A script that ended early says why in its output.
                if writer.data_bytes(chunk?).await.is_err() {
                    break;
                }
            }
            let _ = writer.eof().await;
            std::future::pending::<Result<Output>>().await
        };
        let output = tokio::select! {
            unreadable_input = send => unreadable_input,
            output = collect(&mut reader, file) => output,
        };
        let _ = writer.close().await;
        output
    }
}

async fn collect(reader: &mut ChannelReadHalf, mut file: Option<File>) -> Result<Output> {
    let mut output = Output::default();
    while let Some(message) = reader.wait().await {
        match message {
            ChannelMsg::Data { data } => output.stdout.extend_from_slice(&data),
            ChannelMsg::ExtendedData { data, .. } => output.stderr.extend_from_slice(&data),
            ChannelMsg::ExitStatus { exit_status } => output.status = Some(exit_status),
            ChannelMsg::ExitSignal { signal_name, .. } => bail!("killed by signal {signal_name:?}"),
            ChannelMsg::Failure => bail!("the SSH server refused to run a command"),
            _ => {}
        }
        let mark = START_OF_OUTPUT.as_bytes();
        if let Some(file) = &mut file
            && let Some(start) = output.stdout.windows(mark.len()).position(|window| window == mark)
        {
            file.write_all(&output.stdout.split_off(start + mark.len()))?;
        }
        if output.stdout.len() + output.stderr.len() > OUTPUT_LIMIT {
            bail!("it printed more than {} MiB", OUTPUT_LIMIT >> 20);
        }
    }
    Ok(output)
}
