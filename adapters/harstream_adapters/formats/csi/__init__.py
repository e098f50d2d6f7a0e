"""WiFi channel state information: one module for each tool's format, and what they share.

bytes -> framing -> a format's decoder -> CsiPackets -> decoder (senders, antennas, gain) -> Rows
"""
