//! The one list of transports. The consumer, the benchmarks and the conformance suite read it.

crate::entry::transports! {
    "stdin_stdout" ["stdout", "stdio"] "stdio" all() => ipc_transport_stdio::StdinStdout, async [];
    "named_pipe" ["fifo"] "named-pipe" unix else "needs FIFOs, which this platform lacks"
        => ipc_transport_named_pipe::NamedPipe, async [];
    "tcp_nodelay" ["tcp"] "tcp" all() => ipc_transport_tcp::TcpNoDelay, async [AsyncTcpNoDelay];
    "tcp_yesdelay" [] "tcp" all() => ipc_transport_tcp::TcpYesDelay, async [AsyncTcpYesDelay];
    "udp" [] "udp" all() => ipc_transport_udp::Udp, async [];
    "unix_stream" ["unixstream"] "unix-stream" unix => ipc_transport_unix_stream::UnixStream, async [AsyncUnixStream];
    "unix_datagram" ["unixdatagram"] "unix-datagram" unix else "needs Unix datagram sockets, which this platform lacks"
        => ipc_transport_unix_datagram::UnixDatagram, async [];
    "shared_memory" ["shmem"] "shared-memory" all() => ipc_transport_shared_memory::SharedMemory, async [];
    "memory_mapped_file" ["mmap"] "mmap" all() => ipc_transport_mmap::MemoryMappedFile, async [];
    "iceoryx2" ["iceoryx"] "iceoryx2" unix => ipc_transport_iceoryx2::Iceoryx2, async [], measured as LocalIceoryx2;
    "shm_ring" [] "shm-ring" unix => ipc_transport_shm_ring::ShmRing, async [AsyncShmRing];
    "ipc_channel" [] "ipc-channel" target_os = "linux" else "gets its deadlines from sockets, which ipc-channel does not use on this platform"
        => ipc_transport_ipc_channel::IpcChannel, async [];
    "shared_mem_queue" [] "shared-mem-queue" unix => ipc_transport_shared_mem_queue::SharedMemQueue, async [];
    "quic" [] "quic" unix => ipc_transport_quic::Quic;
    "quic_unix" [] "quic" unix else "needs Unix datagram sockets, which this platform lacks"
        => ipc_transport_quic::QuicUnix;
    "dbus" [] "dbus" unix => ipc_transport_dbus::Dbus;
}
