"""One module per corpus. Each fills a `Harvest`, which `saving` writes as a manifest."""
