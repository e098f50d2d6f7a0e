"""CSI that a script has written as a table or as JSON lines.

records (a line's fields, then a packet's) -> plan (clock, node, sender) -> values (complex CSI) -> decoder

`decoder` is the format `csi_table`. `amplitude` and `iq` are the same, for numbers that do not show which they are.
"""
