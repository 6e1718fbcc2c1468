//! Criterion benches named `<transport>/<size in bytes>` and `<transport>/json`, and `topic/join`.
//!
//! The transports' benches run the command line's timed loop with `--touch full`. The variable
//! `IPC_BENCH_WAIT` sets the wait mode, which is `adaptive` by default.
//!
//! Each of them uses one connection for all its samples, and ignores how far apart the cores are.
//! Both can decide its speed, so on a virtual machine prefer the command line.

use std::process::ExitCode;
use std::sync::Once;
use std::time::Duration;

use criterion::{Criterion, SamplingMode, Throughput};
use ipc_bench::cores::Pair;
use ipc_bench::measure::floor;
use ipc_bench::measure::job::Job;
use ipc_bench::measure::pair::RunningPair;
use ipc_bench::plan::Case;
use ipc_bench::subject::Subject;
use ipc_consumer::control::Mode;
use ipc_consumer::record;
use ipc_consumer::shape::{Shape, Touch, Workload};
use ipc_core::Wait;

const PATIENCE: Duration = Duration::from_secs(120);

fn main() -> ExitCode {
    if let Some(status) = ipc_bench::role::play() {
        return status;
    }
    let wait = std::env::var("IPC_BENCH_WAIT").unwrap_or_else(|_| Wait::default().to_string());
    let Some(&wait) = Wait::ALL.iter().find(|mode| mode.name() == wait) else {
        eprintln!("error: IPC_BENCH_WAIT is {wait:?}; set it to spin, block or adaptive");
        return ExitCode::from(2);
    };
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(150))
        .measurement_time(Duration::from_millis(600))
        .sample_size(20)
        .nresamples(10_000)
        .configure_from_args();
    let cores = Pair::default_here();
    for subject in Subject::available() {
        bench_subject(&mut criterion, subject, Mode::Blocking(wait), cores);
    }
    #[cfg(unix)]
    bench_joining(&mut criterion);
    criterion.final_summary();
    ExitCode::SUCCESS
}

fn bench_subject(criterion: &mut Criterion, subject: Subject, mode: Mode, cores: Pair) {
    let shape = |workload, size| Shape::plain(workload, Touch::Full, size);
    let sizes = [4].into_iter().chain((10..=20).map(|power| 1 << power));
    let shapes = sizes.map(|size| shape(Workload::PingPong, size));
    let shapes = shapes.chain([shape(Workload::Json, record::default_size())]);

    let mut group = criterion.benchmark_group(subject.name());
    group.sampling_mode(SamplingMode::Flat);
    for shape in shapes.filter(|&shape| subject.supports(mode, shape).is_ok()) {
        let (name, throughput) = match shape.workload {
            Workload::Json => ("json".to_owned(), Throughput::Elements(1)),
            _ => (shape.size.to_string(), Throughput::Bytes(shape.size as u64)),
        };
        // The closure runs for every sample, and never for a bench that is filtered out.
        let mut pair = None;
        group.throughput(throughput).bench_function(name, |bencher| {
            let pair =
                pair.get_or_insert_with(|| start(Case::of_pair(subject, mode, shape), cores));
            bencher.iter_custom(|count| {
                let outcome = pair.run(Job::new(shape, count.div_ceil(16), count), PATIENCE);
                outcome
                    .unwrap_or_else(|failure| panic!("{}: {failure}", subject.name()))
                    .timing
                    .elapsed
            });
        });
    }
}

/// From the call until a newcomer has the retained message of an idle publisher.
#[cfg(unix)]
fn bench_joining(criterion: &mut Criterion) {
    use ipc_transports::topic::{Delivery, Topic};

    let folder = tempfile::tempdir().expect("a temporary folder");
    let topic = Topic::open(folder.path(), &Default::default()).expect("a topic").retain(1);
    let mut publisher = topic.publisher().expect("a publisher");
    publisher.send(b"retained").expect("a send");
    let join = |()| {
        let mut subscriber = topic.subscriber(Delivery::Every).expect("a subscriber");
        assert_eq!(subscriber.recv().expect("a message"), b"retained");
        subscriber
    };
    criterion.bench_function("topic/join", |bencher| {
        bencher.iter_batched(|| (), join, criterion::BatchSize::PerIteration);
    });
}

fn start(case: Case, cores: Pair) -> RunningPair {
    static WARM_UP: Once = Once::new();
    WARM_UP.call_once(|| {
        if cores.is_shared() {
            eprintln!("warning: the two processes share one CPU, so they take turns on it");
        }
        floor::warm_up(&[cores.producer, cores.consumer], Duration::from_secs(1));
    });
    RunningPair::open(case, cores, None)
        .unwrap_or_else(|failure| panic!("{}: {failure}", case.subject.name()))
}
