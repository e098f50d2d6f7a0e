"""Background work on a running model: capture, queue, worker process, swap."""
