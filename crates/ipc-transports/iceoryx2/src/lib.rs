//! Messages between processes over two iceoryx2 publish-subscribe services
