"""Event time on the driver: watermarks, and the streams that have one."""
