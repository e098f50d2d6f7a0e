"""Networks, learning methods and recipes. Arrays in, arrays out."""

UNKNOWN = "unknown"
