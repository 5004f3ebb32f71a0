"""`anollm scan`: one file in, its rows' scores out, with no project."""
