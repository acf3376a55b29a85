"""The parts of peers.py: the rows, their data, the clock, and each library's ways."""
