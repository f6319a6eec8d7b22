"""The foveal command, run in this process."""

from click.testing import CliRunner

from foveal.cli import main


def command(*arguments):
    """Gives click's result. An exception that the command lets escape is raised here."""
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
