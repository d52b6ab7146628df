//! The address guard: customers choose addresses, so nothing is dialled that has not passed here.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::LazyLock;

use ipnet::IpNet;

use crate::protocol::{Failure, FailureKind, Stage};

const MOST_ADDRESSES: usize = 8;

/// From IANA's special-purpose registries, with multicast and Azure's host agent.
static SPECIAL: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    [
        "0.0.0.0/8",
        "10.0.0.0/8",
        "100.64.0.0/10",
        "127.0.0.0/8",
        "168.63.129.16/32",
        "169.254.0.0/16",
        "172.16.0.0/12",
        "192.0.0.0/24",
        "192.0.2.0/24",
        "192.88.99.0/24",
        "192.168.0.0/16",
        "198.18.0.0/15",
        "198.51.100.0/24",
        "203.0.113.0/24",
        "224.0.0.0/3",
        // Everything outside 2000::/3, the only block of global unicast addresses.
        "::/3",
        "4000::/2",
        "8000::/1",
        "2001::/23",
        "2001:db8::/32",
        "2002::/16",
        "3fff::/20",
    ]
    .iter()
    .map(|network| network.parse().expect("a constant network"))
    .collect()
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct VettedAddr(SocketAddr);

impl VettedAddr {
    pub fn get(self) -> SocketAddr {
        self.0
    }
}

pub struct Egress {
    allowed: Vec<IpNet>,
}

impl Egress {
    pub fn new(allowed: Vec<IpNet>) -> Self {
        Self { allowed }
    }

    /// Resolves once. The result is never empty.
    pub async fn resolve(&self, host: &str, port: u16) -> Result<Vec<VettedAddr>, Failure> {
        let found = tokio::net::lookup_host((host, port))
            .await
            .map_err(|_| Failure::at(Stage::Lookup, format_args!("{host} has no address")))?;
        let vetted: Vec<_> =
            found.filter(|address| self.permits(address.ip())).take(MOST_ADDRESSES).map(VettedAddr).collect();
        if vetted.is_empty() {
            // The address itself is not shown: that would let a tenant read the operator's internal DNS.
            return Err(Failure::new(
                FailureKind::AddressNotAllowed,
                format!(
                    "{host} is not a public address. The operator can allow its network with --allow-network \
                     (LONGARM_ALLOW_NETWORK)."
                ),
            ));
        }
        Ok(vetted)
    }

    fn permits(&self, address: IpAddr) -> bool {
        let address = destination(address);
        let within = |networks: &[IpNet]| networks.iter().any(|network| network.contains(&address));
        !within(&SPECIAL) || within(&self.allowed)
    }
}

/// IPv4-mapped and NAT64 addresses lead to the IPv4 address inside them.
fn destination(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(v6) if v6.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            Ipv4Addr::from_bits(v6.to_bits() as u32).into()
        }
        other => other.to_canonical(),
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv6Addr;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn permits(allowed: &[&str], address: impl Into<IpAddr>) -> bool {
        Egress::new(allowed.iter().map(|network| network.parse().unwrap()).collect()).permits(address.into())
    }

    fn ip(text: &str) -> IpAddr {
        text.parse().unwrap()
    }

    /// Half of these start with a byte that some special network starts with.
    fn any_v4() -> impl Strategy<Value = Ipv4Addr> {
        let first = prop_oneof![any::<u8>(), prop::sample::select(vec![0, 10, 100, 127, 169, 172, 192, 198, 224])];
        let second = prop_oneof![any::<u8>(), prop::sample::select(vec![0, 16, 31, 32, 64, 168, 254])];
        (first, second, any::<u8>(), any::<u8>()).prop_map(|(a, b, c, d)| Ipv4Addr::new(a, b, c, d))
    }

    #[test]
    fn the_edges_of_special_networks() {
        for public in ["9.255.255.255", "100.63.255.255", "100.128.0.0", "172.32.0.0", "223.255.255.255", "2a01::1"] {
            assert!(permits(&[], ip(public)), "{public}");
        }
        for special in [
            "0.0.0.0",
            "100.64.0.0",
            "100.127.255.255",
            "169.254.169.254",
            "198.19.0.1",
            "255.255.255.255",
            "::",
            "::1",
            "fd00:ec2::254",
            "fe80::1",
            "ff02::1",
            "2001::1",
            "2001:db8::1",
            "64:ff9b:1::1",
            "::8.8.8.8",
        ] {
            assert!(!permits(&[], ip(special)), "{special}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn whatever_std_calls_special_is_refused(v4 in any_v4()) {
            let special = v4.is_private() || v4.is_loopback() || v4.is_link_local() || v4.is_multicast()
                || v4.is_broadcast() || v4.is_documentation() || v4.is_unspecified();
            prop_assert!(!(special && permits(&[], v4)));
        }

        #[test]
        fn wrapping_an_address_in_ipv6_gains_nothing(v4 in any_v4()) {
            let bits = u128::from(v4.to_bits());
            let nat64 = Ipv6Addr::from_bits(0x0064_ff9b << 96 | bits);
            let six_to_four = Ipv6Addr::from_bits(0x2002 << 112 | bits << 80);
            prop_assert_eq!(permits(&[], v4.to_ipv6_mapped()), permits(&[], v4));
            prop_assert_eq!(permits(&[], nat64), permits(&[], v4));
            prop_assert!(!permits(&[], six_to_four));
        }

        #[test]
        fn an_allowed_network_opens_itself_alone(v4 in any_v4()) {
            let inside = v4.octets()[..2] == [10, 16];
            prop_assert_eq!(permits(&["10.16.0.0/16"], v4), inside || permits(&[], v4));
        }
    }
}
