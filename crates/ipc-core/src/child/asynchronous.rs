//! `spawn` and `connect_parent` for async code.

use std::future::poll_fn;
use std::pin::pin;
use std::process::Command;
use std::task::Poll;
use std::time::Duration;

use super::invitation::{EXIT_CHECK, keep_waiting};
use super::{Candidate, Candidates, Child, Invitation, listen_anywhere};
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
        let invitation = Self::new(listener.endpoint().clone())?;
        let mut child = invitation.start(command)?;
        let deadline = Deadline::after(options.get_connect_timeout());
        let mut candidates = Candidates::<T>::new(&invitation.secret);
        loop {
            match next_event(&mut listener, &mut candidates, sleep(EXIT_CHECK)).await {
                Event::Accepted(connection) => candidates.add(connection?),
                Event::Heard(index, Ok(())) => {
                    let mut connection = candidates.remove(index);
                    connection.send(&[]).await?;
                    child.kill_on_drop(false);
                    return Ok((child, connection));
                }
                // If this was the child, its exit is reported instead.
                Event::Heard(index, Err(_)) => drop(candidates.remove(index)),
                Event::Tick => {}
            }
            keep_waiting(&mut child, deadline)?;
        }
    }

    /// [`AsyncTransport::connect_parent`] for a transport that has an address.
    pub async fn connect_async<T: AsyncTransport>(options: &Options) -> Result<T> {
        let invitation = Self::received_for(T::INFO.name)?;
        let mut parent = T::connect(invitation.endpoint.address(), options).await?;
        for part in invitation.secret_in_parts(parent.max_message()) {
            parent.send(part).await?;
        }
        parent.recv().await?;
        Ok(parent)
    }
}

enum Event<T> {
    Accepted(Result<T>),
    /// The candidate at this index has sent the secret, or has failed to.
    Heard(usize, Result<()>),
    Tick,
}

/// Waits for the candidates, the listener and `timer` at once.
async fn next_event<T: AsyncTransport>(
    listener: &mut T::Listener,
    candidates: &mut Candidates<'_, T>,
    timer: impl Future,
) -> Event<T> {
    let has_room = candidates.have_room();
    let mut hearings = Vec::new();
    for candidate in &mut candidates.waiting {
        hearings.push(Box::pin(hear_secret(candidate)));
    }
    let (mut accept, mut timer) = (pin!(listener.accept()), pin!(timer));
    poll_fn(|context| {
        for (index, hearing) in hearings.iter_mut().enumerate() {
            if let Poll::Ready(outcome) = hearing.as_mut().poll(context) {
                return Poll::Ready(Event::Heard(index, outcome));
            }
        }
        match has_room.then(|| accept.as_mut().poll(context)) {
            Some(Poll::Ready(outcome)) => Poll::Ready(Event::Accepted(outcome)),
            _ => timer.as_mut().poll(context).map(|_| Event::Tick),
        }
    })
    .await
}

async fn hear_secret(candidate: &mut Candidate<'_, impl AsyncTransport>) -> Result<()> {
    while !candidate.proof.hear(candidate.connection.recv().await?)? {}
    Ok(())
}
