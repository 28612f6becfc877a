"""When a record counts as done."""
