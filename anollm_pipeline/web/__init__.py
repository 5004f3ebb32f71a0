"""The review page: a Starlette app that renders Jinja templates."""
