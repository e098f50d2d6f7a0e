"""Tables of numbers in text, from motion sensors or anything else.

text (lines) -> layout (finds the header and the rows) -> rows (parses them) -> plan (channels and clock) -> Rows

Signal is told from clocks, counters and labels by name in `roles`, and then by the first values in `judgement`.
"""
