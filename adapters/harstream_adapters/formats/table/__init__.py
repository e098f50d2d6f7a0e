"""Tables of numbers in text, from motion sensors or anything else.

text (lines) -> layout (finds the header and the rows) -> rows (parses them) -> plan (channels and clock) -> Rows

`roles` tells signal from clocks, counters and labels.
"""
