"""Background work on a served model: capture, queue, worker process, swap."""
