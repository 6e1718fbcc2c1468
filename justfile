# List the recipes
default:
    @{{ just_executable() }} --list --unsorted

# Build everything, optimised
build:
    cargo build --release --workspace

# Run the tests
test:
    cargo test --workspace

# Check the formatting, and run clippy with warnings as errors
lint:
    cargo fmt --all --check
    cargo fmt --manifest-path fuzz/Cargo.toml --check
    cargo clippy --workspace --all-targets -- -D warnings
    cargo clippy --workspace --bench bare -- -D warnings
    cargo clippy --manifest-path fuzz/Cargo.toml --no-default-features -- -D warnings

# Format the code
fmt:
    cargo fmt --all
    cargo fmt --manifest-path fuzz/Cargo.toml

# Run the criterion benches whose names match NAME, such as unix_stream or shm_ring/1024$
bench NAME:
    cargo bench -p ipc-bench --bench transports -- {{ quote(NAME) }}

# Run criterion's sweep, then compare everything side by side (about 10 minutes)
bench-all out=("results/all-" + datetime_utc("%Y-%m-%dT%H%M%SZ")):
    cargo build --release -p ipc-bench
    cargo bench -p ipc-bench --bench transports
    cargo run --release -p ipc-bench -- --method all --size 4,1KB..1MB --wait spin,block --duration 500ms --out {{ quote(out / "ping-pong") }}
    cargo run --release -p ipc-bench -- --method all --workload json --duration 500ms --out {{ quote(out / "json") }}
    cargo run --release -p ipc-bench -- --method all --workload stream --size 64,64KB,1MB --wait spin --out {{ quote(out / "stream") }}

# Measure a debug and a release build, and report them side by side
debug-and-release args="--workload json" out=("results/profiles-" + datetime_utc("%Y-%m-%dT%H%M%SZ")):
    cargo run -p ipc-bench -- {{ args }} --out {{ quote(out / "debug") }}
    cargo run --release -p ipc-bench -- {{ args }} --out {{ quote(out / "release") }}
    cargo run --release -p ipc-bench -- report {{ quote(out / "debug") }} {{ quote(out / "release") }} --out {{ quote(out) }}

# Kill every transport's peer a thousand times, and send 100 million messages through shm_ring
soak *ARGS:
    cargo run --release -p ipc-transports --features all --example soak -- {{ ARGS }}

# Lint for macOS and Windows, and run the conformance suite on the portable path and on ARM
check-platforms *STEPS:
    scripts/check-platforms {{ STEPS }}

# Depend on, package and install the crates as an outside project would
check-packaging *STEPS:
    scripts/check-packaging {{ STEPS }}
