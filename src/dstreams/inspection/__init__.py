"""State as a checkpoint holds it, for people and programs outside the job."""
