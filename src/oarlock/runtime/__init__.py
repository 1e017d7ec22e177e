"""Recorded execution: cells and views, the tape, the pending graph and the plan cache."""
