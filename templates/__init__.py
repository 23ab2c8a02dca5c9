"""The Jinja templates, installed as `tcgen.templates`."""
