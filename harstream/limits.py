"""Stated limits, each well above real use. Past one comes a quick refusal."""

MEGABYTE = 1 << 20

NAME_LENGTH = 100  # Characters in a label, or in the name of a stream or model.
LABELS = 200  # In one model.
REQUEST_BYTES = 4 * MEGABYTE  # The JSON of a control request.
PAYLOAD_BYTES = 256 * MEGABYTE  # The further frames of a request, a live capture, or an unpacked model.
CAPTURE_S = 1800  # Sensor time, for one label.
DELAY_S = 600
OPEN_JOBS = 16
TAPS = 16
REMEMBERED_JOBS = 100
WINDOW_VALUES = 1 << 22  # Samples times channels.
ROWS_PER_BLOCK = 30_000  # Input rows behind 64 resampled ones.
CONFIG_BYTES = MEGABYTE
WINDOW_RUN_S = 0.25  # An imported model that takes longer for one window is refused.
