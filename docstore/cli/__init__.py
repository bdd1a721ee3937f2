"""The `docstore` command, a thin layer over the library."""


def main() -> None:
    from docstore.cli.commands import app

    app(prog_name="docstore")
