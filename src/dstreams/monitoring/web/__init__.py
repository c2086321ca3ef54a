"""Shows how a job goes: on a page, to Prometheus and on a terminal. It holds plain data only."""
