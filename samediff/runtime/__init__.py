"""Running plans: functions, feeds, and the two executors."""
