"""The sites run fcpfl's own ClientApp."""

from fcpfl_app.client_app import app

__all__ = ["app"]
