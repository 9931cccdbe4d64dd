"""The verb that forgets users and messages."""

from typing import Annotated

import typer
from typer import Option

from cassim.cli.flags import Config
from cassim.pipeline.settings import Settings, gather

FILES = "one to a line, or as twarc2 compliance-job results."


def forget(
    out: Annotated[str | None, Option(help="The folder of a run, a benchmark, forecasts or one version.")] = None,
    user: Annotated[list[str] | None, Option(help="A user's id or handle.")] = None,
    message: Annotated[list[str] | None, Option(help="The id of a message, or of a retweet or quote.")] = None,
    users: Annotated[list[str] | None, Option(help=f"A file of user ids or handles: {FILES}")] = None,
    messages: Annotated[list[str] | None, Option(help=f"A file of message ids: {FILES}")] = None,
    embedding_cache: Annotated[str | None, Option(help="A cache of embeddings outside the folder.")] = None,
    config: Config = None,
) -> None:
    """Remove users or messages from tables, caches, reports and stored versions, and keep them out."""
    settings = gather(Settings, config, out=out, embedding_cache=embedding_cache)

    from cassim.assets import forgetting
    from cassim.pipeline.ingest.readers.id_lists import read_ids

    user_ids, message_ids = (
        {*(named or []), *(each for file in files or [] for each in read_ids(file, column))}
        for named, files, column in ((user, users, "user_id"), (message, messages, "message_id"))
    )
    found = forgetting.forget(
        settings.out, users=user_ids, messages=message_ids, embedding_cache=settings.embedding_cache
    )
    typer.echo(f"Asked to forget: user ids {len(user_ids):,}, message ids {len(message_ids):,}.")
    typer.echo(
        f"Found in {settings.out} and removed: users {found.users:,}, messages {found.messages:,} "
        f"(those users' own included), single shares {found.shares:,}."
    )
    if found.versions and (found.users or found.messages or found.shares):
        typer.echo("Trained weights keep what they learned from them until the next run. Your input is unchanged.")
