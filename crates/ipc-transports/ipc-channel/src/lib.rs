//! Messages between processes over Servo's ipc-channel
