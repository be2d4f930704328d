"""Mondrian prediction sets, on the scores of any classifier."""
