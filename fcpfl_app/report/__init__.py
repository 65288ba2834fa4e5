"""Typed results to sentences, tables, charts and a page.

The `*.jinja.md` files are Jinja2 templates of HTML. They end in `.md` because a Flower bundle
carries no `.html` or `.jinja` file.
"""
