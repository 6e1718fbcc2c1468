//! The facade itself: names, endpoints, and the manual's list of exceptions.

use std::collections::HashSet;

use ipc_transports::registry::{self, Visitor};
use ipc_transports::{AnyTransport, Error, Info, Options, Transport};

struct OwnInfo;

impl Visitor for OwnInfo {
    type Output = Info;

    fn visit<T: Transport + 'static>(self) -> Info {
        T::INFO
    }
}

#[test]
fn every_name_and_alias_finds_its_one_entry() {
    let mut seen = HashSet::new();
    for entry in registry::entries() {
        for name in entry.aliases.iter().chain([&entry.name]) {
            assert!(seen.insert(name), "{name} is in the list twice");
            for spelling in [name.to_string(), name.to_uppercase(), name.replace('_', "-")] {
                assert_eq!(registry::find(&spelling).unwrap().name, entry.name);
            }
        }
    }
}

#[test]
fn a_transport_has_the_name_that_it_is_listed_under() {
    for entry in registry::entries() {
        for info in entry.info().into_iter().chain(entry.visit(OwnInfo)) {
            assert_eq!(info.name, entry.name);
            assert!(!info.waits.is_empty() && !info.mechanism.is_empty(), "{info:?}");
            assert!(info.exceptions.iter().all(|(point, _)| (1..=8).contains(point)), "{info:?}");
        }
    }
}

#[test]
fn an_unknown_name_gets_the_names_in_this_build() {
    let error = ipc_transports::connect("pigeon:loft", &Options::default()).unwrap_err();
    let text = error.to_string();
    assert!(matches!(error, Error::Unsupported { .. }) && text.contains("pigeon"), "{text}");
    assert!(ipc_transports::available().all(|info| text.contains(info.name)), "{text}");
}

#[test]
fn a_transport_is_in_the_build_or_the_error_says_why_not() {
    for entry in registry::entries() {
        let listed = ipc_transports::available().any(|info| info.name == entry.name);
        assert_eq!(listed, entry.info().is_ok());
        if !listed {
            let endpoint = format!("{}:address", entry.name);
            let text =
                ipc_transports::listen(&endpoint, &Options::default()).unwrap_err().to_string();
            let cause = if entry.on_platform { entry.feature } else { "platform" };
            assert!(text.contains(entry.name) && text.contains(cause), "{text}");
        }
    }
}

#[test]
fn an_endpoint_needs_a_name_and_a_colon() {
    for endpoint in ["", "app.sock", ":app.sock"] {
        let error = AnyTransport::listen(endpoint, &Options::default()).unwrap_err();
        assert!(matches!(error, Error::InvalidAddress { .. }), "{error}");
        assert!(error.to_string().contains("NAME:ADDRESS"), "{error}");
    }
}

#[test]
fn a_process_that_was_not_spawned_has_no_parent() {
    let error = ipc_transports::connect_parent(&Options::default()).unwrap_err();
    assert!(error.to_string().contains("`spawn`"), "{error}");
}

#[cfg(feature = "stdio")]
#[test]
fn a_transport_with_no_address_points_to_spawn() {
    let error = ipc_transports::listen("stdin_stdout:", &Options::default()).unwrap_err();
    assert!(error.to_string().contains("`spawn`"), "{error}");
}

#[cfg(feature = "tcp")]
#[test]
fn an_endpoint_has_the_full_name_and_the_port_that_was_bound() {
    use ipc_transports::Listener;

    let options = Options::default();
    let mut listener = ipc_transports::listen("TCP:127.0.0.1:0", &options).unwrap();
    let endpoint = listener.endpoint().to_string();
    let port: u16 = endpoint.strip_prefix("tcp_nodelay:127.0.0.1:").unwrap().parse().unwrap();
    assert_ne!(port, 0);
    let client = std::thread::spawn(move || AnyTransport::connect(endpoint, &options));
    assert_eq!(listener.accept().unwrap().info().name, "tcp_nodelay");
    client.join().unwrap().unwrap();
}

/// Each transport in this build is named in the row of each of its exceptions, and in no other.
#[cfg(all(target_os = "linux", not(ipc_portable)))]
#[test]
fn the_manual_lists_each_declared_exception() {
    let read =
        |page| std::fs::read_to_string(format!("{}/../../docs/{page}", env!("CARGO_MANIFEST_DIR")));
    let pages = ["guarantees.md", "compared.md"].map(|page| read(page).unwrap());
    let sections = pages.iter().map(|page| page.split_once("\n## Exceptions\n").unwrap().1);
    let lines = sections.flat_map(|rest| rest.lines().take_while(|line| !line.starts_with("## ")));

    let rows: Vec<_> = lines.filter_map(|line| line.split_once(" | ")).collect();
    for info in ipc_transports::available() {
        let name = format!("`{}`", info.name);
        let mut listed =
            Vec::from_iter(rows.iter().filter(|row| row.0.contains(&name)).map(|row| row.1));
        listed.sort_unstable();
        let mut declared =
            Vec::from_iter(info.exceptions.iter().map(|(point, how)| format!("{point} | {how} |")));
        declared.sort_unstable();
        assert!(
            listed == declared,
            "docs/guarantees.md or compared.md should name {name} in these rows, and no other:\n{}",
            declared.join("\n")
        );
    }
}

#[cfg(all(feature = "tcp", feature = "tokio", feature = "json", unix))]
#[test]
fn an_async_typed_channel_survives_a_message_that_does_not_decode() -> Result<(), Error> {
    use ipc_transports::typed::{AsyncTyped, Json};
    use ipc_transports::{AsyncListener, AsyncTcpNoDelay as Tcp, AsyncTransport};

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let mut listener = Tcp::listen("127.0.0.1:0", &Options::default())?;
        let address = listener.endpoint().address().to_owned();
        let client = tokio::spawn(async { Tcp::connect(address, &Options::default()).await });
        let mut server = AsyncTyped::new(listener.accept().await?, Json);
        let (mut sender, mut receiver) = AsyncTyped::new(client.await.unwrap()?, Json).split();

        sender.send("text").await?;
        sender.send(&1).await?;
        assert!(matches!(server.recv::<u32>().await, Err(Error::Codec { .. })));
        assert_eq!(server.recv::<u32>().await?, 1);

        server.get_mut().send(b"[").await?;
        server.send(&2).await?;
        assert!(matches!(receiver.recv::<u32>().await, Err(Error::Codec { .. })));
        assert_eq!(receiver.recv::<u32>().await?, 2);
        Ok(())
    })
}
