"""`runner link`."""

from dataclasses import replace

import click

from runner.admin.context import Context
from runner.admin.link import login_link, renew_token
from runner.cli.about import about_chains
from runner.cli.operate import operate
from runner.cli.options import project_options
from runner.plan.load import LoadOptions


@click.command()
@click.option("--renew", is_flag=True, help="Make a new token, and revoke the old one at once.")
@project_options
def link(renew: bool, options: LoadOptions) -> None:
    """Print the web UI's address. Unless the API has users, it includes a full-access token."""

    async def operation(context: Context) -> str:
        config = context.project.config
        assert config.api
        if renew:
            await renew_token(context)
        return await login_link(context, config.public_url or config.api.listener.url)

    click.echo(
        operate(replace(options, with_api=True), operation, needs_plan=False, about=about_chains())
    )
