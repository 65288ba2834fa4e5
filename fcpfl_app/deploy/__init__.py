"""Setting up a federation: certificates, keys, the gateway and the starter folders."""
