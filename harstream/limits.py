"""Stated limits, each well above real use. Past one comes a quick refusal."""

MEGABYTE = 1 << 20

NAME_LENGTH = 100  # Characters in a label, or in the name of a stream or model.
LABELS = 200  # In one model.
EVENTS = 32  # Among them.
REQUEST_BYTES = 4 * MEGABYTE  # The JSON of a control request.
PAYLOAD_BYTES = 256 * MEGABYTE  # The further frames of a request, a live capture, or an unpacked model.
TABLE_BYTES = 2048 * MEGABYTE  # The samples of a data set with a label or domain column.
CAPTURE_S = 1800  # Sensor time, for one label.
DEMONSTRATIONS = 30  # Of one event, in one live lesson.
DELAY_S = 600
OPEN_JOBS = 16
TAPS = 16
REMEMBERED_JOBS = 100
WINDOW_VALUES = 1 << 22  # Samples times channels.
ROWS_PER_BLOCK = 30_000  # Input rows behind 64 resampled ones.
CONFIG_BYTES = MEGABYTE
HISTORY_ENTRIES = 5000  # In one reply.
HISTORY_TOTALS = 50_000  # Days or slices, times the labels and states that are summed.
BACKUP_BYTES = 8192 * MEGABYTE  # Unpacked.
BACKUP_MEMBERS = 100_000  # In a backup that the daemon is sent, counting the files of each version.

# Of an imported model. Times are CPU time.
ARCHIVE_MEMBERS = 100
MANIFEST_BYTES = MEGABYTE
GRAPH_BYTES = 64 * MEGABYTE
GRAPH_NODES = 20_000
RATE_HZ = 10_000
WINDOWS_PER_S = 200
BRIDGED_WINDOWS = 200  # Those that fall due at once, when the longest gap that the recipe allows is filled in.
WINDOW_RUN_S = 0.05  # And at most half of a hop.
STEP_S = 2  # Loading the graph, or its first run.
TRIAL_S = 180
TRIAL_BYTES = 512 * MEGABYTE  # Memory beyond the model's own files.
