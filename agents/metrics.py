"""Prometheus metrics. No label holds a user's id or text."""

from prometheus_client import Counter, Gauge, Histogram

STAGE_SECONDS = Histogram(
    "ebbing_stage_seconds",
    "Time for one batch or query.",
    ["stage"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30),
)
DECISIONS = Counter("ebbing_decisions", "Change events decided.", ["type"])
REJECTED_FACTS = Counter("ebbing_rejected_facts", "Proposed facts that the guards dropped.", ["reason"])
DEAD_LETTERS = Counter("ebbing_dead_letters", "Records set aside.")
RETRIES = Counter("ebbing_retries", "Waits for a dependency.")
REPAIRS = Counter("ebbing_repairs", "Users whose rows were written again because a read was behind.")
QUERIES = Counter("ebbing_queries", "Queries answered.", ["outcome"])
CACHE_READS = Counter("ebbing_cache_reads", "Working set look-ups.", ["outcome"])
CACHE_BYTES = Gauge("ebbing_cache_bytes", "Size of the working sets in RAM.")
LAG = Gauge("ebbing_lag_records", "Records accepted but not yet finished.", ["topic"])
OLDEST_WAITING = Gauge("ebbing_oldest_waiting_seconds", "Age of the oldest unfinished record.", ["topic"])
EXPIRED = Counter(
    "ebbing_expired_records", "Records that Kafka deleted before they were finished.", ["topic"]
)
