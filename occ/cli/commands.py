"""The subcommands, and their exit statuses. Each imports the compiler only once it runs."""

import signal

import click

from occ import __version__
from occ.cli import console
from occ.cli.bench import bench_command
from occ.cli.compile import compile_command
from occ.cli.generate import generate_command
from occ.cli.inspect import inspect_command
from occ.cli.opt import opt_command
from occ.cli.passes import passes_command
from occ.cli.pipelines import pipelines_command
from occ.cli.profile import profile_command
from occ.cli.run import run_command
from occ.cli.targets import targets_command
from occ.cli.tune import tune_command
from occ.cli.verify import verify_command
from occ.errors import OccError, UsageError


@click.group(
    commands=[
        bench_command,
        compile_command,
        generate_command,
        inspect_command,
        opt_command,
        passes_command,
        pipelines_command,
        profile_command,
        run_command,
        targets_command,
        tune_command,
        verify_command,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="occ %(version)s")
def occ() -> None:
    """Compiles ML models to fast, self-contained native libraries."""


def dispatch(arguments: list[str]) -> int:
    try:
        return occ.main(arguments, prog_name="occ", standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort:
        return 128 + signal.SIGINT
    except OccError as error:
        console.error(error)
        return 2 if isinstance(error, UsageError) else 1
    except OSError as error:
        console.error(OccError(f"{error.filename or 'occ'}: {error.strerror or error}"))
        return 1
