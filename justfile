# What the runs of a recipe have in common
patterns := "cargo run --release -p ipc-bench -- --wait spin --out"
bench := "cargo run --release -p ipc-bench --"
contenders := "shm_ring,bare_ring,shaq,iceoryx2,shared_memory,unix_stream"
# The crates that have model checks, which need a build of their own
models := "--target-dir target/loom --lib -p ipc-link -p ipc-transport-shm-ring -p ipc-transport-shm-broadcast"

# List the recipes
default:
    @{{ just_executable() }} --list --unsorted

# Build everything, optimised
build:
    cargo build --release --workspace

# Run the tests
test: && test-models
    cargo test --workspace

# Check the shared-memory protocols with loom, or only the models whose names start with NAME
test-models NAME="":
    RUSTFLAGS="--cfg ipc_loom" cargo test {{ models }} {{ quote("models::" + NAME) }}

# Check the formatting, and run clippy with warnings as errors
lint:
    cargo fmt --all --check
    cargo fmt --manifest-path fuzz/Cargo.toml --check
    cargo fmt --manifest-path rivals/Cargo.toml --all --check
    cargo clippy --workspace --all-targets -- -D warnings
    RUSTFLAGS="--cfg fuzzing" cargo clippy --manifest-path fuzz/Cargo.toml --no-default-features -- -D warnings
    RUSTFLAGS="--cfg ipc_loom" cargo clippy {{ models }} --profile test -- -D warnings
    cargo clippy --manifest-path rivals/Cargo.toml --workspace -- -D warnings

# Format the code
fmt:
    cargo fmt --all
    cargo fmt --manifest-path fuzz/Cargo.toml
    cd bindings && cargo fmt
    cargo fmt --manifest-path rivals/Cargo.toml --all

# Run the criterion benches whose names match NAME, such as unix_stream or shm_ring/1024$
bench NAME:
    cargo bench -p ipc-bench --bench transports -- {{ quote(NAME) }}

# Run criterion's sweep, then compare everything side by side (about 16 minutes)
bench-all out=("results/all-" + datetime_utc("%Y-%m-%dT%H%M%SZ")):
    cargo build --release -p ipc-bench
    cargo bench -p ipc-bench --bench transports
    cargo run --release -p ipc-bench -- --method all --size 4,1KB..1MB --wait spin,block --duration 500ms --out {{ quote(out / "ping-pong") }}
    cargo run --release -p ipc-bench -- --method all --workload json --duration 500ms --out {{ quote(out / "json") }}
    cargo run --release -p ipc-bench -- --method all --workload stream --size 64,64KB,1MB --wait spin --out {{ quote(out / "stream") }}
    {{ quote(just_executable()) }} bench-patterns {{ quote(out / "patterns") }}

# Compare pipelined, uneven, split, large and batched traffic (about 3 minutes)
bench-patterns out=("results/patterns-" + datetime_utc("%Y-%m-%dT%H%M%SZ")):
    {{ patterns }} {{ quote(out / "window") }} --method {{ contenders }} --size 64,4KB --window 1..64
    {{ patterns }} {{ quote(out / "split") }} --method {{ contenders }} --size 64,4KB --window 1,2,8,64 --split
    {{ patterns }} {{ quote(out / "vary") }} --method {{ contenders }} --size 8KB --window 1,2,8,64 --vary
    {{ patterns }} {{ quote(out / "think") }} --method {{ contenders }} --size 16 --think 200ns,500ns,1us,2us,5us
    {{ patterns }} {{ quote(out / "reply") }} --method {{ contenders }} --size 64 --reply-size 64,256,1KB,4KB,16KB,64KB
    {{ patterns }} {{ quote(out / "receive") }} --method shm_ring,bare_ring,iceoryx2,unix_stream --size 256KB,1MB,6MB --receive lent,copy,pieces
    {{ patterns }} {{ quote(out / "batch") }} --method shm_ring,unix_stream,tcp,named_pipe,stdin_stdout --workload stream --size 100 --batch 1,4,16,64

# Time messages at a program's pace, steady and random, beside a socket (about 2 minutes)
bench-paced *ARGS="--size 64 --arrivals sleep,poisson --duration 2s":
    {{ bench }} --method shm_ring,unix_stream --workload stream --wait adaptive,block --rate 100,1000,10000 {{ ARGS }}

# Compare the transports with bare loops over their mechanisms (Linux; about 2 minutes)
bench-bare *ARGS="--size 4,1KB,4KB,64KB,1MB --duration 100ms":
    {{ bench }} --method stdin_stdout,named_pipe,bare_pipe --wait spin,block {{ ARGS }}
    {{ bench }} --method tcp_nodelay,bare_tcp --wait spin,block {{ ARGS }}
    {{ bench }} --method udp,bare_udp --wait spin,block {{ ARGS }}
    {{ bench }} --method unix_stream,bare_unix_stream --wait spin,block {{ ARGS }}
    {{ bench }} --method unix_datagram,bare_unix_datagram --wait spin,block {{ ARGS }}
    {{ bench }} --method iceoryx2,bare_iceoryx2 --wait spin {{ ARGS }}
    {{ bench }} --method shared_memory,bare_shared_memory --wait spin {{ ARGS }}

# Measure shm_ring in a wait set and under tokio (about a minute)
bench-waiting:
    {{ bench }} --method shm_ring --size 16,1KB
    {{ bench }} --method shm_ring --size 16,1KB --async --wait adaptive
    {{ bench }} --method shm_ring --size 16,1KB --idle-clients 0,1000 --connections 4
    {{ bench }} --method shm_ring,bare_tokio --size 16,1KB --async --multi-thread --wait adaptive,block
    {{ bench }} --method shm_ring --size 16MB --async --wait adaptive --timer --duration 2s
    {{ bench }} --method shm_ring --idle-clients 1000 --rate 0.2 --number 1
    {{ bench }} --method shm_ring --idle-clients 1000 --rate 0.2 --number 1 --async --wait adaptive

# Measure recv_owned beside recv on shm_ring (a few seconds)
bench-keeping:
    {{ bench }} --method shm_ring --size 1MB --workload ping-pong,stream --receive lent,owned

# Count the shared memory of a shm_ring connection (Linux; about 15 seconds)
bench-memory:
    {{ bench }} --method shm_ring --size 1KB,1MB,16MB --window 1,8 --memory --verbose

# Compare ways of sending to 1 to 8 subscribers (about 2 minutes)
bench-broadcast out=("results/broadcast-" + datetime_utc("%Y-%m-%dT%H%M%SZ")):
    cargo run --release -p ipc-bench -- --workload broadcast --size 64 --wait spin --out {{ quote(out / "tick") }}
    cargo run --release -p ipc-bench -- --workload broadcast --size 1MB,6MB --clients 1..8 --wait block --out {{ quote(out / "frames") }}
    cargo run --release -p ipc-bench -- --workload broadcast --method shm_broadcast --size 64 --clients 200 --wait adaptive,block --rate 0.2 --number 1 --verbose --out {{ quote(out / "idle") }}

# Compare topics with iceoryx2's publish-subscribe, back to back and at 1 kHz, and time joining one
bench-topics out=("results/topics-" + datetime_utc("%Y-%m-%dT%H%M%SZ")):
    cargo run --release -p ipc-bench -- --workload broadcast --publishers 1,4 --size 64 --wait spin,adaptive --out {{ quote(out / "tick") }}
    cargo run --release -p ipc-bench -- --workload broadcast --publishers 1 --size 64 --rate 1000 --duration 3s --out {{ quote(out / "paced") }}
    cargo bench -p ipc-bench -- topic/join

# Compare shm_ring and a Unix socket with ZeroMQ, gRPC and POSIX message queues, then bench-programs (Linux and a C++ compiler; about 3 minutes)
bench-rivals *ARGS="--size 64,4KB,64KB,1MB --wait spin,adaptive,block": && bench-programs
    cargo run --release --manifest-path rivals/Cargo.toml -- --method shm_ring,unix_stream,zeromq,grpc,posix_mq {{ ARGS }}

# Time tonic, axum with hyper, a logger and bursts over shm_ring and in the usual way (about 2 minutes)
bench-programs *ARGS:
    cargo run --release --manifest-path rivals/programs/Cargo.toml -- {{ ARGS }}

# Measure, and rewrite the tables and charts of README.md and docs/ (about 25 minutes)
write-results out=("results/manual-" + datetime_utc("%Y-%m-%dT%H%M%SZ")):
    python3 scripts/write-results.py {{ quote(out) }}

# Measure a debug and a release build, and report them side by side
debug-and-release args="--workload json" out=("results/profiles-" + datetime_utc("%Y-%m-%dT%H%M%SZ")):
    cargo run -p ipc-bench -- {{ args }} --out {{ quote(out / "debug") }}
    cargo run --release -p ipc-bench -- {{ args }} --out {{ quote(out / "release") }}
    cargo run --release -p ipc-bench -- report {{ quote(out / "debug") }} {{ quote(out / "release") }} --out {{ quote(out) }}

# Kill every transport's peer a thousand times, lag and give sends up, and send 100 million messages through shm_ring
soak *ARGS:
    cargo run --release -p ipc-transport-conformance --example soak -- {{ ARGS }}

# Kill and restart a publisher and its subscribers a thousand times
soak-broadcast *ARGS:
    cargo run --release -p ipc-transport-conformance --example broadcast_soak -- {{ ARGS }}

# Kill, stop and restart every kind of member of a topic (STEPS and SEED)
soak-topic *ARGS:
    cargo run --release -p ipc-transport-conformance --example broadcast_soak -- topic {{ ARGS }}

# Lint for macOS and Windows, and run the conformance suite under Wine, on the portable path and on ARM
check-platforms *STEPS:
    scripts/check-platforms {{ STEPS }}

# Build and run the last release's examples and snippets, in Rust, Python and C
check-compatibility *STEPS:
    scripts/check-compatibility {{ STEPS }}

# Lint the bindings' Rust, and check that the C header matches it
lint-bindings:
    cd bindings && cargo fmt --check && cargo clippy --workspace --all-targets -- -D warnings
    cd bindings && cargo test -p ipc-transports-c

# Install the Python package in an environment of its own, and run ruff, mypy and pytest
test-python *ARGS:
    bindings/python/check {{ ARGS }}

# Time Python's bytes, objects, queues, pools and aio beside their rivals (about 5 minutes)
bench-python *ARGS:
    bindings/python/bench/run {{ ARGS }}

# Build C and C++ programs against the installed library, and run them under AddressSanitizer
test-c:
    bindings/c/tests/run

# Time a round trip from C and from Rust
bench-c:
    bindings/c/bench/run

# Write the C header again from the Rust source
c-header:
    cd bindings && IPC_WRITE_HEADER=1 cargo test -p ipc-transports-c --test header

# Depend on, package and install the crates as an outside project would
check-packaging *STEPS:
    scripts/check-packaging {{ STEPS }}
