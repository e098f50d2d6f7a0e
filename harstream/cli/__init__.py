"""The command line's entry point. It imports nothing until it can catch Ctrl-C."""

INTERRUPTED = 130


def main() -> None:
    try:
        from harstream.cli.program import run

        status = run()
    except BaseException as error:
        if not _is_interruption(error):
            raise
        status = INTERRUPTED
    raise SystemExit(status)


def _is_interruption(error: BaseException | None) -> bool:
    """A library that is interrupted as it loads may raise an error of its own instead."""
    return error is not None and (
        isinstance(error, KeyboardInterrupt) or _is_interruption(error.__cause__ or error.__context__)
    )
