"""What the racing scripts share: the clock, the command line, the table, and helpers for peers."""
