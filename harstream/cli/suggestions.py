"""The command that lists unknown movements which keep coming back."""

from harstream.cli.display import say, say_json, say_table
from harstream.cli.jobs import conclude
from harstream.cli.options import DAEMON, Daemon, Json


def suggestions(
    *, dismiss: str | None = None, stream: str | None = None, daemon: Daemon = DAEMON, json: Json = False
) -> int:
    """Show the unknown movements that keep coming back. `learn LABEL --suggestion ID` names one.

    Args:
        dismiss: The id of one that is of no interest. It becomes a counter-example.
        stream: Only those of this stream's model.
    """
    with daemon.client() as client:
        if dismiss is not None:
            return conclude(client.wait(client.dismiss(dismiss)), json=json)
        found = client.suggestions(stream=stream)
    if json:
        say_json({"suggestions": found})
    elif found:
        say_table(("id", "model", ""), [(one.id, one.model, one.question) for one in found])
        say(f"name one with `harstream learn LABEL --suggestion {found[0].id}`, or give its id to --dismiss")
    else:
        say("no unknown movement has come back yet")
    return 0
