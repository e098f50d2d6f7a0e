"""How to add an optional dependency."""

import shlex
import sys


def how_to_install(extra: str) -> str:
    """It names this installation's interpreter, because the `pip` on the PATH often belongs to another."""
    return f'in the checkout, run: {shlex.quote(sys.executable)} -m pip install ".[{extra}]"'
