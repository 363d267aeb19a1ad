"""`occ pipelines`"""

import click

from occ.cli import console, options


@click.command("pipelines")
@click.argument("name", metavar="[NAME|FILE]", required=False)
@options.as_json
def pipelines_command(name: str | None, as_json: bool) -> None:
    """List the pipelines, or check and print one.

    `occ pipelines default > mine.toml` starts a pipeline of your own.
    """
    from occ.driver.pipelines.pipeline import builtin_pipelines, load_pipeline
    from occ.driver.pipelines.steps import check_steps

    pipelines = [load_pipeline(each) for each in ([name] if name else builtin_pipelines())]
    if name:
        check_steps([step for stage in pipelines[0].stages for step in stage.steps], name)
    if as_json:
        console.show_json(
            [
                {
                    "name": pipeline.name,
                    "description": pipeline.description,
                    "stages": {s.name: list(map(str, s.steps)) for s in pipeline.stages},
                }
                for pipeline in pipelines
            ]
        )
    elif name:
        click.echo(pipelines[0].text, nl=False)
    else:
        rows = [(p.name, ", ".join(s.name for s in p.stages), p.description) for p in pipelines]
        console.show_table(("pipeline", "stages", "description"), rows)
