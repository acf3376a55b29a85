"""The single copies that race.py times: the rows, their data, and each library's ways."""
