//! Both ends in a wait set, and under tokio.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use ipc_transport_shm_broadcast::Delivery::{self, Every, Latest};
use ipc_transport_shm_broadcast::typed::{AsyncTypedReceiver, AsyncTypedSender, Json};
use ipc_transport_shm_broadcast::{
    AsyncPublisher, AsyncSubscriber, Deadline, Error, Event, Interest, Limits, Options, Wait,
    WaitSet,
};
use tokio::time::timeout;

use crate::deaths::{start, wait_for_line};
use crate::harness::Outcome;
use crate::pattern;
use crate::rig::{
    LONG, PATIENCE, Place, SHORT, Stall, assert_closed, assert_cut_off, bound, next, send, send_by,
};

crate::harness::tests![
    a_wait_set_follows_several_publishers,
    a_wait_set_reports_room_after_each_slow_subscriber,
    a_wait_set_reports_newcomers_and_refusals,
    tasks_on_one_thread_keep_both_promises,
    cancelled_calls_lose_and_deliver_nothing,
    tasks_notice_deaths,
    typed_messages_reach_tasks,
];

const COUNT: u64 = 500;
const MOMENT: Duration = Duration::from_millis(5);

pub fn run(test: impl Future<Output = Outcome>) -> Outcome {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async { timeout(PATIENCE, test).await? })
}

fn place(wait: Wait) -> Outcome<Place> {
    let mut place = Place::new()?;
    place.options = Options::default().wait(wait);
    Ok(place)
}

fn a_wait_set_follows_several_publishers() -> Outcome {
    for &wait in Wait::ALL {
        let mut set = WaitSet::new(&Options::default().wait(wait))?;
        let mut received = HashMap::new();
        for delivery in [Every, Every, Latest] {
            let place = place(wait)?;
            let mut publisher = place.publish(Limits::default().backlog(50))?;
            received.insert(set.insert(place.subscribe(delivery)?)?, 0);
            thread::spawn(move || {
                (0..COUNT).try_for_each(|number| {
                    send_by(&mut publisher, number, pattern::mixed_len(number), Deadline::NEVER)
                })
            });
        }
        while !set.is_empty() {
            let Event::Ready(key) = set.wait_timeout(PATIENCE)? else { panic!("another event") };
            match set[key].try_recv().map(|message| message.map(pattern::number)) {
                Ok(None) => {}
                Ok(Some(number)) => {
                    assert_eq!(number, received[&key] + set[key].missed());
                    received.insert(key, received[&key] + 1);
                }
                outcome => {
                    assert_closed(outcome);
                    assert_eq!(received[&key] + set.remove(key).unwrap().missed(), COUNT);
                }
            }
        }
    }
    Ok(())
}

fn a_wait_set_reports_room_after_each_slow_subscriber() -> Outcome {
    let (place, publisher) = bound(Limits::default().backlog(1))?;
    let mut recorders = [place.subscribe(Every)?, place.subscribe(Every)?];
    let mut set = WaitSet::new(&Options::default().wait(Wait::Block))?;
    let key = set.insert(publisher)?;
    for number in 0..4 {
        send(&mut set[key], number..number + 1, SHORT)?;
        set.watch(key, Interest::Send);
        for recorder in &mut recorders {
            assert!(matches!(set.wait_timeout(MOMENT), Err(Error::TimedOut { .. })));
            assert_eq!(next(recorder)?, number);
        }
        assert!(matches!(set.wait_timeout(PATIENCE)?, Event::Room(ready) if ready == key));
        recorders.reverse();
    }
    Ok(())
}

fn a_wait_set_reports_newcomers_and_refusals() -> Outcome {
    let (place, publisher) = bound(Limits::default().max_subscribers(0))?;
    let (mut publishers, mut subscribers) =
        (WaitSet::new(&place.options)?, WaitSet::new(&place.options)?);
    let publisher = publishers.insert(publisher)?;
    publishers.watch(publisher, Interest::Recv);
    assert!(publishers.try_wait()?.is_none());
    let stall = Stall::begin()?;
    let subscriber = subscribers.insert(place.subscribe(Every)?)?;
    assert!(subscribers.try_wait()?.is_none());
    drop(stall);
    assert!(matches!(publishers.wait_timeout(PATIENCE)?, Event::Ready(_)));
    assert_eq!(publishers[publisher].subscribers()?, []);
    assert!(publishers.try_wait()?.is_none());
    assert!(matches!(subscribers.wait_timeout(PATIENCE)?, Event::Ready(_)));
    assert!(
        subscribers[subscriber].try_recv().unwrap_err().to_string().contains("max_subscribers")
    );
    Ok(())
}

async fn follow(place: Arc<Place>, delivery: Delivery) -> u64 {
    let mut subscriber =
        AsyncSubscriber::connect(&place.path, delivery, &place.options).await.unwrap();
    let (mut received, mut buffer) = (0, Vec::new());
    while received + subscriber.missed() < COUNT {
        let number = match received % 3 {
            0 => subscriber.recv().await.map(pattern::number),
            1 => subscriber.recv_owned().await.map(|message| pattern::number(&message)),
            _ => subscriber.recv_into(&mut buffer).await.map(|()| pattern::number(&buffer)),
        };
        assert_eq!(number.unwrap(), received + subscriber.missed());
        received += 1;
    }
    assert_closed(subscriber.recv().await);
    received
}

fn tasks_on_one_thread_keep_both_promises() -> Outcome {
    Wait::ALL.iter().try_for_each(|&wait| {
        run(async {
            let place = Arc::new(place(wait)?);
            let limits = Limits::default().backlog(8);
            let mut publisher = AsyncPublisher::bind_with(&place.path, &place.options, limits)?;
            let tasks =
                [Every, Every, Latest].map(|kind| tokio::spawn(follow(place.clone(), kind)));
            publisher.wait_for_subscribers(3).await?;
            for number in 0..COUNT {
                let len = pattern::mixed_len(number);
                publisher.send_with(len, |bytes| pattern::fill(bytes, number)).await?;
            }
            drop(publisher);
            let [first, second, viewer] = tasks;
            assert_eq!((first.await?, second.await?), (COUNT, COUNT));
            assert!(viewer.await? > 0);
            Ok(())
        })
    })
}

fn cancelled_calls_lose_and_deliver_nothing() -> Outcome {
    run(async {
        let (place, limits) = (Place::new()?, Limits::default().backlog(1));
        let mut publisher = AsyncPublisher::bind_with(&place.path, &place.options, limits)?;
        let mut recorder = AsyncSubscriber::connect(&place.path, Every, &place.options).await?;
        for message in [b"one", b"two"] {
            assert!(timeout(MOMENT, recorder.recv()).await.is_err());
            publisher.send(message).await?;
            assert!(timeout(MOMENT, publisher.send(b"never delivered")).await.is_err());
            assert_eq!(recorder.recv().await?, message);
        }
        assert_eq!(recorder.try_recv()?, None);
        Ok(())
    })
}

fn tasks_notice_deaths() -> Outcome {
    Wait::ALL.iter().try_for_each(|&wait| {
        run(async {
            let (place, limits) = (place(wait)?, Limits::default().backlog(2));
            let mut publisher = AsyncPublisher::bind_with(&place.path, &place.options, limits)?;
            let mut reader = start("stuck-reader", &place)?;
            publisher.wait_for_subscribers(1).await?;
            for _ in 0..4 {
                publisher.send(&[0; LONG]).await?;
            }
            let (sent, killed) = tokio::join!(biased; publisher.send(b""), async { reader.kill() });
            sent?;
            killed.and_then(|()| reader.wait())?;
            drop(publisher);

            let mut writer = start("stuck-writer", &place)?;
            wait_for_line(&mut writer)?;
            let mut viewer = AsyncSubscriber::connect(&place.path, Latest, &place.options).await?;
            let _second = place.subscribe(Latest)?;
            wait_for_line(&mut writer)?;
            assert_eq!(viewer.recv().await.map(pattern::number)?, 3);
            let (received, killed) = tokio::join!(biased; viewer.recv(), async { writer.kill() });
            assert_cut_off(received);
            killed.and_then(|()| writer.wait())?;
            Ok(())
        })
    })
}

fn typed_messages_reach_tasks() -> Outcome {
    run(async {
        let place = Place::new()?;
        let mut publisher =
            AsyncTypedSender::new(AsyncPublisher::bind(&place.path, &place.options)?, Json);
        let viewer = AsyncSubscriber::connect(&place.path, Latest, &place.options).await?;
        let mut viewer = AsyncTypedReceiver::new(viewer, Json);
        publisher.send(&("tick", 1)).await?;
        publisher.send(&("tock", 2)).await?;
        assert_eq!(viewer.recv::<(&str, u8)>().await?, ("tock", 2));
        assert_eq!(viewer.get_mut().missed(), 1);
        Ok(())
    })
}
