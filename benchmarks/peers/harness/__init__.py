"""What race.py and jobs.py share: the clock, the command line, the table, and helpers for peers."""
