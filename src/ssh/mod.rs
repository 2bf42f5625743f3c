//! Commands on the host, other nodes, containers and guests.
