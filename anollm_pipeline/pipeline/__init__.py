"""The stages from a landed file to a reviewed row, and the rules for when to retrain and to promote.

Each step looks at the warehouse, does what is missing and publishes it whole. So a step may run twice, and
the way to recover from a crash is to run again. No step calls another: `orchestration.steps` has their order.
Call those that write inside `store.write_lock.writing`.
"""
