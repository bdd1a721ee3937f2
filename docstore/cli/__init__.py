"""The `docstore` command, a thin layer over the library."""


def main() -> None:
    # A worker imports this package to run a job file, and should not wait for click.
    from docstore.cli.commands import app

    app(prog_name="docstore")
