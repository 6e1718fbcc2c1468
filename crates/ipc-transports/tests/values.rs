//! Plain structs over connections and topics.

#![cfg(unix)]

use std::thread;
use std::time::Duration;

use bytemuck::{Pod, Zeroable};
use ipc_transports::topic::{Delivery, Topic};
use ipc_transports::values::{self, AsyncRecvValues, AsyncSendValues, RecvValues, SendValues};
use ipc_transports::{Deadline, Error, Listener, Options, Result, Transport};

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
struct Pose {
    number: u64,
    position: [f64; 20],
}

const POSE: Pose = Pose { number: 7, position: [0.5; 20] };

#[test]
fn values_follow_messages_of_odd_lengths() -> Result<()> {
    let (folder, options) = (tempfile::tempdir().unwrap(), Options::default());
    for name in ["shm_ring", "unix_stream"] {
        let endpoint = format!("{name}:{}", folder.path().join(name).display());
        let mut listener = ipc_transports::listen(&endpoint, &options)?;
        let client = thread::spawn(move || {
            let mut peer = ipc_transports::connect(&endpoint, &Options::default())?;
            peer.send(b"odd")?;
            peer.send_value(&POSE)?;
            peer.send_value_with(|pose: &mut Pose| *pose = Pose { number: 8, ..POSE })?;
            peer.send_values(&[POSE; 3])?;
            peer.send_values::<Pose>(&[])?;
            peer.send_value(&POSE)
        });
        let mut peer = listener.accept_timeout(PATIENCE)?;
        client.join().unwrap()?;
        let misfit = peer.recv_value_by::<Pose>(Deadline::after(PATIENCE)).unwrap_err();
        assert!(
            matches!(misfit, Error::Codec { .. }) && misfit.to_string().contains("it has 3 bytes")
        );
        assert_eq!(peer.recv_value::<Pose>()?, &POSE);
        assert_eq!(peer.recv_value::<Pose>()?.number, 8);
        assert_eq!(peer.recv_values::<Pose>()?, [POSE; 3]);
        assert_eq!(peer.recv_values::<Pose>()?, []);
        assert_eq!(values::view::<Pose>(&peer.recv_owned()?)?, &POSE);
    }
    Ok(())
}

#[tokio::test]
async fn tasks_share_values_on_a_topic() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let topic = Topic::open(folder.path(), &Options::default())?.of::<Pose>();
    let mut subscriber = topic.async_subscriber(Delivery::Every).await?;
    let mut publisher = topic.async_publisher()?;
    let sending = tokio::spawn(async move {
        publisher.send_value(&POSE).await?;
        publisher.send_value_with(|pose: &mut Pose| *pose = POSE).await?;
        publisher.send_values(&[POSE; 2]).await
    });
    tokio::time::timeout(PATIENCE, sending).await.unwrap().unwrap()?;
    for _ in 0..2 {
        assert_eq!(subscriber.recv_value::<Pose>().await?, &POSE);
    }
    assert_eq!(subscriber.recv_values::<Pose>().await?, [POSE; 2]);
    Ok(())
}
