"""A Flower app that runs FcpflStrategy."""
