"""The command line's entry point. It imports nothing until it can catch Ctrl-C."""

INTERRUPTED = 130


def main() -> None:
    try:
        import atexit
        import gc
        import sys

        # A command would spend a tenth of its time looking for cycles, also as it exits.
        atexit.register(gc.freeze)
        if sys.argv[1:2] != ["run"]:  # The daemon needs its collections short, and so frequent.
            gc.set_threshold(50_000)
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
