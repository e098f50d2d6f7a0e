"""Motion sensors and other tables of numbers.

text -> layout (lines, header) finds a table or pairs -> plan (names, units, tools) -> Rows
"""
