"""Runs tasks on a Ray cluster. Each worker is an actor, with a process like the local ones."""
