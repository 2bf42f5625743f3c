//! Proving who we are: by key, by agent or by password.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use russh::MethodKind;
use russh::client::{AuthResult, Handle, KeyboardInteractiveAuthResponse as Challenge};
use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::{AgentClient, AgentStream};
use russh::keys::{self, Algorithm, HashAlg, PrivateKey, PrivateKeyWithHashAlg};
use secrecy::{ExposeSecret, SecretString};

use super::host_keys::HostKeyCheck;
use super::target::Target;
use crate::config::{SshSettings, read_text};
use crate::error::{Error, Result};

type Connection = Handle<HostKeyCheck>;
/// The error says why this way of logging in did not work.
type Attempt = Result<(), String>;

const AGENT_TIME: Duration = Duration::from_secs(5);

pub struct Credentials {
    /// With the agent to fall back on, a key that cannot be read is not yet a failure.
    key: Option<Result<PrivateKey, String>>,
    use_agent: bool,
    password: Option<SecretString>,
}

impl Credentials {
    pub async fn load(settings: &SshSettings, target: &Target) -> Result<Self> {
        let mut key = None;
        if let Some(path) = target.key_path.clone() {
            let passphrase = settings.key_passphrase.clone();
            let read = tokio::task::spawn_blocking(move || {
                read_key(&path, passphrase.as_ref())
                    .map_err(|why| format!("Cannot use the SSH key {}: {why}.", shown(&path)))
            });
            key = Some(
                read.await
                    .unwrap_or_else(|_| Err("Cannot decode the SSH key.".into())),
            );
        }
        if let (Some(Err(why)), false) = (&key, settings.use_agent) {
            return Err(Error::failed(why));
        }
        let password_applies = target.alias.is_none() && key.is_none();
        Ok(Self {
            key,
            use_agent: settings.use_agent,
            password: settings.password.clone().filter(|_| password_applies),
        })
    }

    pub async fn present(self, connection: &mut Connection, target: &Target) -> Result<()> {
        let user = &target.user;
        let mut faults = Vec::new();
        let mut passed = |attempt: Attempt| attempt.map_err(|why| faults.push(why)).is_ok();
        if let Some(key) = self.key
            && passed(by_key(connection, user, key).await)
        {
            return Ok(());
        }
        if self.use_agent && passed(by_agent(connection, user).await) {
            return Ok(());
        }
        if let Some(password) = &self.password
            && passed(by_password(connection, user, password).await)
        {
            return Ok(());
        }
        Err(Error::failed(format!(
            "SSH authentication failed for {user} at {}. {}",
            target.address,
            faults.join(" ")
        )))
    }
}

/// People paste the key itself where its path belongs.
fn shown(path: &Path) -> String {
    let text = path.display().to_string();
    match text.contains("PRIVATE KEY") {
        true => "(the setting holds a key, and must hold the path of its file)".to_owned(),
        false => text,
    }
}

fn read_key(path: &Path, passphrase: Option<&SecretString>) -> Result<PrivateKey, String> {
    let text = read_text(path).map_err(|cause| cause.to_string())?;
    decode_key(&text, passphrase.map(ExposeSecret::expose_secret)).map_err(str::to_owned)
}

fn decode_key(text: &str, passphrase: Option<&str>) -> Result<PrivateKey, &'static str> {
    // The decoder skips lines with stray spaces, which pasting leaves.
    let lines: Vec<_> = text.trim().lines().map(str::trim).collect();
    let text = lines.join("\n");
    // Tried first because the one passphrase need not be meant for every guest's key.
    let failure = match keys::decode_secret_key(&text, None) {
        Ok(key) => return Ok(key),
        Err(failure) => failure,
    };
    let is_encrypted = matches!(failure, keys::Error::KeyIsEncrypted)
        || text.contains("ENCRYPTED")
        || text.contains("Encryption: aes");
    match passphrase {
        Some(_) if is_encrypted => {
            keys::decode_secret_key(&text, passphrase).map_err(|_| {
                match text.contains("DEK-Info") {
                    // Of the old PEM encryption, only AES-128 on RSA keys is understood.
                    true => {
                        "PROXMOX_SSH_KEY_PASSPHRASE does not open it, or its PEM format is too \
                         old: `ssh-keygen -p -f FILE` renews it"
                    }
                    false => "PROXMOX_SSH_KEY_PASSPHRASE does not open it",
                }
            })
        }
        None if is_encrypted => {
            Err("it has a passphrase. Set PROXMOX_SSH_KEY_PASSPHRASE, or PROXMOX_SSH_AGENT=true")
        }
        _ if text.parse::<keys::PublicKey>().is_ok() || text.contains("PUBLIC KEY") => {
            Err("it is a public key. Name the private one, usually the same file without .pub")
        }
        _ => Err(
            "it is not a whole Ed25519, ECDSA or RSA private key in OpenSSH, PEM or PuTTY format",
        ),
    }
}

async fn by_key(
    connection: &mut Connection,
    user: &str,
    key: Result<PrivateKey, String>,
) -> Attempt {
    let key = key?;
    let fingerprint = key.fingerprint(HashAlg::Sha256);
    let hash = signature_hash(connection, key.algorithm()).await;
    let key = PrivateKeyWithHashAlg::new(Arc::new(key), hash);
    match connection
        .authenticate_publickey(user, key)
        .await
        .map_err(hung_up)?
    {
        AuthResult::Success => Ok(()),
        AuthResult::Failure {
            partial_success: true,
            ..
        } => {
            Err("The server took the key but wants a second factor, which is not supported.".into())
        }
        AuthResult::Failure { .. } => Err(format!(
            "The key {fingerprint} was not accepted: add its public half to that user's \
             ~/.ssh/authorized_keys."
        )),
    }
}

/// OpenSSH no longer takes RSA signatures made with SHA-1, the protocol's default.
async fn signature_hash(connection: &Connection, algorithm: Algorithm) -> Option<HashAlg> {
    if !algorithm.is_rsa() {
        return None;
    }
    let announced = connection.best_supported_rsa_hash().await.ok().flatten();
    announced.unwrap_or(Some(HashAlg::Sha256))
}

async fn by_agent(connection: &mut Connection, user: &str) -> Attempt {
    let ask = async {
        let mut agent = connect_agent().await?;
        let identities = agent.request_identities().await?;
        Ok::<_, keys::Error>((agent, identities))
    };
    let (mut agent, identities) = tokio::time::timeout(AGENT_TIME, ask)
        .await
        .map_err(|_| "The ssh-agent does not answer.")?
        .map_err(|cause| {
            format!(
                "Cannot reach the ssh-agent ({cause}). It must be running, and the MCP client \
                 must pass SSH_AUTH_SOCK on to this server."
            )
        })?;
    let count = identities.len();
    for identity in identities {
        let hash = signature_hash(connection, identity.public_key().algorithm()).await;
        let answer = match identity {
            AgentIdentity::PublicKey { key, .. } => {
                connection
                    .authenticate_publickey_with(user, key, hash, &mut agent)
                    .await
            }
            AgentIdentity::Certificate { certificate, .. } => {
                connection
                    .authenticate_certificate_with(user, certificate, hash, &mut agent)
                    .await
            }
        };
        match answer {
            Ok(AuthResult::Success) => return Ok(()),
            Ok(AuthResult::Failure { .. }) => {}
            Err(cause) => {
                return Err(format!(
                    "Trying the ssh-agent's {count} keys broke off ({cause})."
                ));
            }
        }
    }
    Err(match count {
        0 => "The ssh-agent holds no keys: add one with ssh-add.".to_owned(),
        _ => format!("None of the ssh-agent's keys ({count}) was accepted."),
    })
}

#[cfg(unix)]
async fn connect_agent() -> Result<AgentClient<impl AgentStream + Send + Unpin>, keys::Error> {
    AgentClient::connect_env().await
}

#[cfg(windows)]
async fn connect_agent() -> Result<AgentClient<impl AgentStream + Send + Unpin>, keys::Error> {
    let pipe = std::env::var("SSH_AUTH_SOCK")
        .ok()
        .filter(|path| path.starts_with(r"\\"));
    AgentClient::connect_named_pipe(pipe.unwrap_or_else(|| r"\\.\pipe\openssh-ssh-agent".into()))
        .await
}

async fn by_password(connection: &mut Connection, user: &str, password: &SecretString) -> Attempt {
    let password = password.expose_secret();
    let offered = match connection.authenticate_none(user).await.map_err(hung_up)? {
        AuthResult::Success => return Ok(()),
        AuthResult::Failure {
            remaining_methods, ..
        } => remaining_methods,
    };
    let (plain, prompted) = (
        offered.contains(&MethodKind::Password),
        offered.contains(&MethodKind::KeyboardInteractive),
    );
    if !plain && !prompted {
        return Err("The server takes no passwords: set PROXMOX_SSH_KEY_PATH.".into());
    }
    if plain
        && connection
            .authenticate_password(user, password)
            .await
            .map_err(hung_up)?
            .success()
        || prompted
            && answer_prompt(connection, user, password)
                .await
                .map_err(hung_up)?
    {
        return Ok(());
    }
    Err(
        "The password was not accepted: check PROXMOX_SSH_PASSWORD, and for root the server's \
         PermitRootLogin."
            .into(),
    )
}

/// Gives the password once, to a lone hidden prompt. Any further question is not about it.
async fn answer_prompt(
    connection: &mut Connection,
    user: &str,
    password: &str,
) -> Result<bool, russh::Error> {
    let mut password = Some(password.to_owned());
    let mut challenge = connection
        .authenticate_keyboard_interactive_start(user, None)
        .await?;
    while let Challenge::InfoRequest { prompts, .. } = &challenge {
        let answers = match prompts.as_slice() {
            [] => Vec::new(),
            [prompt] if !prompt.echo && password.is_some() => Vec::from_iter(password.take()),
            _ => return Ok(false),
        };
        challenge = connection
            .authenticate_keyboard_interactive_respond(answers)
            .await?;
    }
    Ok(matches!(challenge, Challenge::Success))
}

fn hung_up(cause: russh::Error) -> String {
    format!("The server hung up ({cause}).")
}

#[cfg(test)]
mod tests {
    use russh::keys::ssh_key::LineEnding;
    use russh::keys::ssh_key::private::Ed25519Keypair;

    use super::*;

    fn key() -> PrivateKey {
        Ed25519Keypair::from_seed(&[7; 32]).into()
    }

    #[test]
    fn a_pasted_key_is_read_whatever_passphrase_is_set() {
        let clean = key().to_openssh(LineEnding::LF).unwrap();
        for line_end in ["\n", "\r\n", " \n  ", "\n\n"] {
            let text = format!("\n{}", clean.replace('\n', line_end));
            assert_eq!(decode_key(&text, Some("unused")), Ok(key()), "{line_end:?}");
        }
    }

    #[test]
    fn the_wrong_file_explains_itself() {
        let clean = key().to_openssh(LineEnding::LF).unwrap();
        for (text, cause) in [
            (key().public_key().to_string(), "public key"),
            ("---- BEGIN SSH2 PUBLIC KEY ----".into(), "public key"),
            (clean.chars().take(120).collect(), "not a whole"),
            (String::new(), "not a whole"),
            (
                "PuTTY-User-Key-File-3: ssh-ed25519\nEncryption: aes256-cbc".into(),
                "has a passphrase",
            ),
        ] {
            assert!(
                decode_key(&text, None).unwrap_err().contains(cause),
                "{text}"
            );
        }
    }
}
