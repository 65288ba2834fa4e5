"""One module per corpus. Each fills an `ImportResult`, which `saving` writes as a manifest."""
