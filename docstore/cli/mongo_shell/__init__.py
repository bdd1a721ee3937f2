"""The mongo shell's JavaScript, in QuickJS, with a `db` that calls the Python client."""
