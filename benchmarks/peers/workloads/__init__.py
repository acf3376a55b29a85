"""The jobs that jobs.py times, each with its data, its floor and every way of doing it."""
