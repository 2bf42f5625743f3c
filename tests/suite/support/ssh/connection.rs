//! The test server's side of one SSH connection.

use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;

use russh::server::{
    Auth, ChannelOpenHandle, Handle, Handler, Msg, Response, Session, VerifiedPublicKey,
};
use russh::{Channel, ChannelMsg, ChannelOpenFailure, Sig};
use tokio::io::{copy, copy_bidirectional};
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{PASSWORD, Shared, client_key};

pub struct Connection {
    pub shared: Arc<Shared>,
    /// Like sshd's `MaxSessions`.
    pub sessions: Arc<Semaphore>,
}

fn accept_if(is_right: bool) -> Result<Auth, russh::Error> {
    Ok(if is_right {
        Auth::Accept
    } else {
        Auth::reject()
    })
}

impl Handler for Connection {
    type Error = russh::Error;

    async fn auth_publickey(
        &mut self,
        _: &str,
        key: VerifiedPublicKey<'_>,
    ) -> Result<Auth, Self::Error> {
        accept_if(key.public_key.key_data() == client_key().public_key().key_data())
    }

    async fn auth_password(&mut self, _: &str, password: &str) -> Result<Auth, Self::Error> {
        accept_if(password == PASSWORD)
    }

    async fn auth_keyboard_interactive<'a>(
        &'a mut self,
        _: &str,
        _: &str,
        response: Option<Response<'a>>,
    ) -> Result<Auth, Self::Error> {
        match response {
            Some(mut answers) => accept_if(answers.next().is_some_and(|answer| answer == PASSWORD)),
            None => Ok(Auth::Partial {
                name: "".into(),
                instructions: "".into(),
                prompts: vec![("Password: ".into(), false)].into(),
            }),
        }
    }

    async fn auth_succeeded(&mut self, _: &mut Session) -> Result<(), Self::Error> {
        self.shared.state().logins += 1;
        Ok(())
    }

    async fn channel_open_session(
        &mut self,
        channel: Channel<Msg>,
        reply: ChannelOpenHandle,
        session: &mut Session,
    ) -> Result<(), Self::Error> {
        match Arc::clone(&self.sessions).try_acquire_owned() {
            Ok(slot) => {
                reply.accept().await;
                tokio::spawn(execute(
                    Arc::clone(&self.shared),
                    channel,
                    session.handle(),
                    slot,
                ));
            }
            Err(_) => reply.reject(ChannelOpenFailure::ConnectFailed).await,
        }
        Ok(())
    }

    async fn channel_open_direct_tcpip(
        &mut self,
        channel: Channel<Msg>,
        host: &str,
        port: u32,
        _: &str,
        _: u32,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Self::Error> {
        let port = u16::try_from(port).unwrap();
        if host != "127.0.0.1" || !self.shared.state().tunnel_ports.contains(&port) {
            reply
                .reject(ChannelOpenFailure::AdministrativelyProhibited)
                .await;
            return Ok(());
        }
        let mut far_end = TcpStream::connect((host, port)).await?;
        far_end.set_nodelay(true)?;
        reply.accept().await;
        tokio::spawn(
            async move { copy_bidirectional(&mut channel.into_stream(), &mut far_end).await },
        );
        Ok(())
    }
}

async fn execute(
    shared: Arc<Shared>,
    channel: Channel<Msg>,
    session: Handle,
    _slot: OwnedSemaphorePermit,
) -> Option<()> {
    let (mut reader, writer) = channel.split();
    let line = loop {
        if let ChannelMsg::Exec { command, .. } = reader.wait().await? {
            break String::from_utf8(command).unwrap();
        }
    };
    let mut child = shared.sandbox.command(&line).spawn().unwrap();
    shared.state().commands.push(line);
    session.channel_success(writer.id()).await.ok()?;
    let (mut stdin, mut stdout, mut stderr) = (
        child.stdin.take()?,
        child.stdout.take()?,
        child.stderr.take()?,
    );
    tokio::spawn(async move { copy(&mut reader.make_reader(), &mut stdin).await });
    // Like sshd, this reports the exit at once, and closes only when the pipes have closed.
    let report_exit = async {
        let status = child.wait().await.unwrap();
        match status.code() {
            Some(code) => writer.exit_status(code.cast_unsigned()).await.ok(),
            None => {
                let signal = if status.signal() == Some(9) {
                    Sig::KILL
                } else {
                    Sig::TERM
                };
                let (message, language) = Default::default();
                session
                    .exit_signal_request(writer.id(), signal, false, message, language)
                    .await
                    .ok()
            }
        }
    };
    let (mut out, mut err) = (writer.make_writer(), writer.make_writer_ext(Some(1)));
    let _ = tokio::join!(
        copy(&mut stdout, &mut out),
        copy(&mut stderr, &mut err),
        report_exit
    );
    writer.eof().await.ok()?;
    writer.close().await.ok()
}
