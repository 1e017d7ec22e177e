"""Graphs that are recorded once and run many times: functions, branches and loops."""
