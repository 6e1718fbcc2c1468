"""The classes behind ipc_transports.multiprocessing and ipc_transports.futures. They need Linux."""
