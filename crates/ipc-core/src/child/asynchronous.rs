//! The same meeting of parent and child, for async code.

use std::future::poll_fn;
use std::pin::pin;
use std::process::Command;
use std::task::Poll;
use std::time::Duration;

use super::{Child, EXIT_CHECK, Invitation, Proof, keep_waiting, listen_anywhere};
use crate::{AsyncListener, AsyncTransport, Deadline, Options, Result};

impl Invitation {
    /// [`AsyncTransport::spawn`], given the runtime's `sleep`.
    pub async fn spawn_async<T: AsyncTransport, S: Future>(
        command: &mut Command,
        options: &Options,
        sleep: impl Fn(Duration) -> S,
    ) -> Result<(Child, T)> {
        let mut listener =
            listen_anywhere(&T::INFO, options, |address| T::listen(address, options))?;
        let invitation = Self::new(listener.endpoint().clone());
        let mut child = invitation.start(command)?;
        let deadline = Deadline::after(options.get_connect_timeout());
        let mut callers: Vec<(T, Proof<'_>)> = Vec::new();
        loop {
            if let Some(caller) = before(sleep(EXIT_CHECK), listener.accept()).await {
                callers.push((caller?, Proof::of(&invitation.secret)));
            }
            for index in (0..callers.len()).rev() {
                let (caller, proof) = &mut callers[index];
                let Some(heard) = before(sleep(EXIT_CHECK), hear_secret(caller, proof)).await
                else {
                    continue;
                };
                let (mut caller, _) = callers.swap_remove(index);
                if heard.is_ok() {
                    caller.send(&[]).await?;
                    return Ok((child, caller));
                }
            }
            keep_waiting(&mut child, deadline)?;
        }
    }
}

/// The output of `work`, or `None` if `timer` ends first.
async fn before<W: Future>(timer: impl Future, work: W) -> Option<W::Output> {
    let (mut timer, mut work) = (pin!(timer), pin!(work));
    poll_fn(|context| match work.as_mut().poll(context) {
        Poll::Ready(output) => Poll::Ready(Some(output)),
        Poll::Pending => timer.as_mut().poll(context).map(|_| None),
    })
    .await
}

async fn hear_secret(caller: &mut impl AsyncTransport, proof: &mut Proof<'_>) -> Result<()> {
    while !proof.hear(caller.recv().await?)? {}
    Ok(())
}

pub(crate) async fn connect_parent<T: AsyncTransport>(options: &Options) -> Result<T> {
    let invitation = Invitation::received_for(T::INFO.name)?;
    let mut parent = T::connect(invitation.endpoint.address(), options).await?;
    for part in invitation.secret_in_parts(parent.max_message()) {
        parent.send(part).await?;
    }
    parent.recv().await?;
    Ok(parent)
}
