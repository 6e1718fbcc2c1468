//! Sockets with odd settings, and hosts with an odd network.

use crate::case::{Case, MB, case};
use crate::message::Run;
use crate::rig::Rig;

pub(super) const CASES: &[Case] = &[
    case!(tiny_buffers_carry_large_messages, [1, 2], Crowded),
    #[cfg(target_os = "linux")]
    own_network::NEVER_ITSELF,
    #[cfg(target_os = "linux")]
    own_network::NO_IPV6,
];

fn tiny_buffers_carry_large_messages(rig: &Rig) {
    for (near, far) in [(Some(4096), Some(4096)), (Some(0), None), (None, Some(1))] {
        let mut rig = rig.clone();
        (rig.near.socket_buffer, rig.far.socket_buffer) = (near, far);
        let (peer, mut link) = rig.echoing_pair();
        link.bounce(&Run::of([MB, 4, MB])).unwrap();
        peer.part(link);
    }
}

#[cfg(target_os = "linux")]
mod own_network {
    use std::fs;

    use super::*;
    use crate::case::Needs;
    use crate::link::fails_with;
    use crate::order::Order;
    use crate::sys::condition;

    pub(super) const NEVER_ITSELF: Case =
        case!(a_client_never_connects_to_itself, [5], Crowded).needs(Needs::HostPort);
    pub(super) const NO_IPV6: Case =
        case!(a_name_works_on_a_host_without_ipv6, [5], Crowded).needs(Needs::HostPort);

    /// Enters a new network, and changes one of that network's settings.
    fn enter(rig: &Rig, setting: &str, value: &str) {
        if !condition::enter_own_network()
            || fs::write(format!("/proc/sys/net/{setting}"), value).is_err()
        {
            rig.skip("needs `ip`, and the right to make a network namespace and set it up");
        }
    }

    /// With so few ports to choose from, the kernel often gives a client the very port that it
    /// connects to.
    fn a_client_never_connects_to_itself(rig: &Rig) {
        enter(rig, "ipv4/ip_local_port_range", "40000 40007");
        for address in ["127.0.0.1:40002", "127.0.0.1:40003"] {
            for _ in 0..50 {
                fails_with!(rig.connect(address), NoListener);
            }
            rig.listen(address).unwrap();
        }
    }

    fn a_name_works_on_a_host_without_ipv6(rig: &Rig) {
        enter(rig, "ipv6/conf/lo/disable_ipv6", "1");
        let hosts = rig.home.join("hosts");
        fs::write(&hosts, "::1 localhost six\n127.0.0.1 localhost\n").unwrap();
        if !condition::mount_over(&hosts, "/etc/hosts") {
            rig.skip("needs the right to mount");
        }
        for address in ["localhost:7000", "six:7000", "[::1]:7000"] {
            fails_with!(rig.connect(address), NoListener);
        }
        let text = rig.listen("six:7000").unwrap_err().to_string();
        assert!(text.contains("no IPv6") && text.contains("127.0.0.1"), "{text}");

        let (mut door, mut peer) = (rig.listen("localhost:7000").unwrap(), rig.peer());
        peer.tell(Order::Connect("localhost:7000".into()));
        peer.tell(Order::Echo);
        let mut link = door.accept().unwrap();
        link.ping().unwrap();
        peer.part(link);
    }
}
