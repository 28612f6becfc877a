"""When a decision exists, how it reaches the store, and when a record counts as done."""
