"""`occ passes`"""

import click

from occ.cli import console, options


@click.command("passes")
@options.as_json
def passes_command(as_json: bool) -> None:
    """List occ's passes, and those of installed packages.

    A pipeline may also name a Python file, or any of MLIR's own passes.
    """
    import inspect

    from occ.driver.pipelines import passes

    origins = {name: module.split(".")[2] for name, module in sorted(passes.our_passes().items())}
    origins |= {name: entry.module for name, entry in sorted(passes.installed_passes().items())}
    found = []
    for name, origin in origins.items():
        function = passes.load_pass(name)
        types = {k: inspect.formatannotation(x) for k, x in passes.options_of(function).items()}
        found.append((name, origin, types, passes.summary_of(function)))
    header = "pass", "from", "options", "summary"
    if as_json:
        console.show_json([dict(zip(("name", *header[1:]), row)) for row in found])
    else:
        console.show_table(header, [(a, b, ", ".join(types), c) for a, b, types, c in found])
