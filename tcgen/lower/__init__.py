"""Turns a plan into C trees. It obeys the plan, and never refuses one."""
