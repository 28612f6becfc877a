"""The names of months and weekdays. The standard library's follow the locale."""

MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()  # noqa: SIM905
SHORT_MONTHS = [month[:3] for month in MONTHS]
