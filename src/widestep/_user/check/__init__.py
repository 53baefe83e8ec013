"""The conformance checks behind `check_task`."""
