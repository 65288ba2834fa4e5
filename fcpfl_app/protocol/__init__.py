"""Every message between the coordinator and a site, with its bounds and what it discloses."""
