"""From results.json to a page and its tables. Nothing is computed here."""
