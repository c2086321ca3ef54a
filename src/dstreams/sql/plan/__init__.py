"""The logical plan, and what each of its nodes does to a frame."""
