//! Errors that say that a network, a subnetwork or a peering is not there.

use super::reading::plain;

const NETWORKS: [&str; 7] =
    ["\"network\"", "subnetwork", "/networks/", "the network ", "referenced network", "service networking", "peering"];
const ABSENCES: [&str; 7] = [
    "not found",
    "cannot be found",
    "can not be found",
    "does not exist",
    "not peered",
    "not enabled on",
    "create a private service",
];

pub(crate) fn lacks_network(message: &str) -> bool {
    let text = plain(message);
    [NETWORKS, ABSENCES].iter().all(|phrases| phrases.iter().any(|phrase| text.contains(phrase)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_network_is_told_from_one_that_is_set_up_wrongly() {
        for (message, missing) in [
            ("The field \"Network\" cannot be \"main\": requested resource not found", true),
            ("The resource 'projects/acme/global/networks/main' was not found", true),
            ("The referenced subnetwork resource cannot be found.", true),
            ("Requested internal IP address is outside the network/subnetwork range.", false),
            ("The resource 'projects/acme/zones/us-east5-b/disks/data' was not found", false),
        ] {
            assert_eq!(lacks_network(message), missing, "{message}");
        }
    }
}
