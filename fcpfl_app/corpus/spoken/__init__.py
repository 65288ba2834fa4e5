"""Numbers, signs and abbreviations as people say them."""
