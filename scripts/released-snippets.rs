// The statements that `check-compatibility` puts after each Rust snippet of the last release, so
// that its functions run. A snippet is named after its page and its number there.

// README_1
let serving = std::thread::spawn(server);
assert_eq!(client()?, b"pong");
serving.join().unwrap()?;

// embedding_1
std::thread::spawn(server);
client()?;

// embedding_2
let mut listener = ShmRing::listen("app.sock", &Options::default())?;
let asking = std::thread::spawn(newest_ids);
let mut client = Typed::new(ipc_transports::Listener::accept(&mut listener)?, Json);
let limit = client.recv::<Query>()?.limit;
client.send(&[limit])?;
assert_eq!(asking.join().unwrap()?, [10]);

// embedding_3
let mut listener = ShmRing::listen("app.sock", &Default::default())?;
let blocks = vec![vec![7; 1 << 20]; 20];
let uploading = std::thread::spawn(|| upload(ShmRing::connect("app.sock", &Default::default())?, blocks));
let (mut client, mut total) = (ipc_transports::Listener::accept(&mut listener)?, 0);
while let Ok(block) = client.recv() {
    total += block.len();
    client.send(b"thanks")?;
}
drop(client);
uploading.join().unwrap()?;
assert_eq!(total, 20 << 20);

// embedding_4
std::thread::spawn(collect_logs);
let mut collector = ipc_transports::connect("shm_ring:logs.sock", &Options::default().wait_for_listener(true))?;
// This is more than the channel holds, so it ends only if the collector receives.
(0..20).try_for_each(|_| collector.send(&[b'a'; 1 << 20]))?;

// embedding_5
let runtime = tokio::runtime::Runtime::new()?;
runtime.spawn(server());
let mut server = ipc_transports::connect("shm_ring:app.sock", &Options::default().wait_for_listener(true))?;
ipc_transports::Transport::send(&mut server, b"ping")?;
assert_eq!(ipc_transports::Transport::recv(&mut server)?, b"ping");

// embedding_6
if std::env::args().next().is_some_and(|name| name == "worker") {
    return Ok(worker()?);
}
std::os::unix::fs::symlink(std::env::current_exe()?, "worker")?;
unsafe { std::env::set_var("PATH", std::env::current_dir()?) };
let results = run_each(&[b"one", b"two"])?;
assert_eq!(Vec::from_iter(results.iter().map(|it| &it[..])), [b"done"; 2]);

// embedding_7
let mut listener = ShmRing::listen("app.sock", &Default::default())?;
std::thread::spawn(|| camera(&mut ShmRing::connect("app.sock", &Default::default())?));
assert_eq!(brightness(&mut ipc_transports::Listener::accept(&mut listener)?)?, 0x80);

// services_1
let mut listener = ipc_transports::listen("shm_ring:app.sock", &Default::default())?;
let user = rustix::process::geteuid().as_raw();
std::thread::spawn(move || return_first_file(&mut ipc_transports::Listener::accept(&mut listener)?, user));
let (mut server, mut fds) = (ipc_transports::connect("shm_ring:app.sock", &Default::default())?, Vec::new());
server.send_with_fds(b"", &[std::io::stdin().as_fd()])?;
assert_eq!(server.recv_with_fds(&mut fds)?, b"yours");
assert_eq!(fds.len(), 1);
