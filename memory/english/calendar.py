"""The names of months and weekdays. The standard library's follow the locale."""

MONTHS = "january february march april may june july august september october november december".split()
WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday".split()
SHORT_MONTHS = [month[:3] for month in MONTHS]
