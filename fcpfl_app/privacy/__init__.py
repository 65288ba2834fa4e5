"""The speaker minimum, a site's release step and the coordinator's aggregator."""
