"""`occ targets`"""

import click

from occ.cli import console, options


@click.command("targets")
@click.argument("names", metavar="[NAME]...", nargs=-1)
@options.as_json
def targets_command(names: tuple[str, ...], as_json: bool) -> None:
    """List the common targets, or describe some.

    Any other x86-64 or ARM64 CPU that LLVM names is a target too. NAME:linux and NAME:macos choose
    the system.
    """
    from occ.targets import TargetArch, tables
    from occ.targets.gpus import GPUS

    targets = {name: TargetArch.named(name) for name in names or ("host", *tables.listed_cpus())}
    if as_json:
        console.show_json(
            [
                {
                    **vars(target),
                    "name": name,
                    "cpu": target.name,
                    "features": sorted(target.features),
                    "gpu": target.gpu and target.gpu.name,
                }
                for name, target in targets.items()
            ]
        )
        return
    rows = []
    for name, target in targets.items():
        known = tables.features(target.arch)
        implied = {other for f in target.features for other in known[f].get("implies", ())}
        rows.append(
            (
                name if name == target.name else f"{name} ({target.name})",
                target.arch,
                target.os,
                f"{target.vector_registers} x {8 * target.vector_bytes} bits",
                " ".join(sorted(target.features if names else target.features - implied)),
            )
        )
    features = "features" if names else "features (and those that they imply)"
    console.show_table(("target", "arch", "system", "vectors", features), rows)
    if not names:
        click.echo(f"GPUs: {', '.join(GPUS)}")
        click.echo("A Mac's devices: apple-m1:metal, apple-m1:ane or apple-m1:metal:ane")
