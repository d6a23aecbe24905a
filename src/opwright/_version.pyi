VERSION: str
"""The release, such as "0.1.0"."""
ABI: str
